# Every gateway reads this one file. The quotas are small, so that the drill can use them up.
store:
  url: ${REDIS_URL}
  timeout: ${REDIS_TIMEOUT:-250ms}
  instances: 3
trustedProxies: [loopback] # the load balancer

callers:
  acme: { apiKeys: ["${ACME_KEY}"], tier: free }
  initech: { apiKeys: ["${INITECH_KEY}"], tier: free }
  globex: { apiKeys: ["${GLOBEX_KEY}"], tier: pro }

rules:
  - name: plan
    dryRun: true
    match: { path: /api/** }
    key: caller
    onMissingKey: deny
    chargeOn: [2xx, 3xx, 4xx] # our own failures are free
    defaultTier: free
    # Usage is kept by a limit's name, so it follows a caller from one tier to another.
    tiers:
      free:
        rate: { limit: 100, per: 1m }
        monthly: { algorithm: quota, limit: 30, per: month }
      pro:
        rate: { limit: 1000, per: 1m }
        monthly: { algorithm: quota, limit: 90, per: month }
  - name: login
    match: { path: /login, method: POST }
    algorithm: sliding-log
    limit: 5
    per: 15m
    chargeOn: 401
    onStoreFailure: deny # better no login than guesses that nobody counts

gateway:
  listen: 127.0.0.1:0
  routes: [{ upstream: "${SERVICE_URL}" }]
admin: { listen: 127.0.0.1:0 }
