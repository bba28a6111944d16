# yaml-language-server: $schema=../dist/policy.schema.json
# What `headgate demo` runs.

trustedProxies: loopback # so that the demo's visitors can have addresses of their own

callers:
  hobby: { apiKeys: ["${HOBBY_KEY}"], tier: free }
  acme: { apiKeys: ["${ACME_KEY}"], tier: pro }
  globex: { apiKeys: ["${GLOBEX_KEY}"], tier: pro, priority: critical }

rules:
  - name: api
    match: { path: /api/** }
    key: caller # a request with no known key is counted by its address, at the default tier
    defaultTier: free
    tiers:
      free:
        rate: { limit: 300, per: 1m, burst: 20 }
      pro:
        rate: { limit: 3000, per: 1m, burst: 200 }
        monthly: { algorithm: quota, limit: 5000000, per: month }

  - name: search
    match: { path: /api/search }
    key: caller
    limit: 6
    per: 1s
    dryRun: true # shows whom this limit would hurt, and refuses nobody

  - name: login
    match: { path: /login, method: POST }
    algorithm: sliding-log
    limit: 5
    per: 30s
    chargeOn: 401

  - name: pages
    match: { except: [/api/**, /login] }
    limit: 120
    per: 1m

gateway:
  listen: 127.0.0.1:8080
  routes:
    - name: shop
      upstream: "${UPSTREAM:-http://127.0.0.1:3000}"
      gate: # sheds what the service has no capacity for
        concurrency: adaptive
        maxLoopDelay: false # the demo's crowd runs in the gateway's own process

admin:
  listen: 127.0.0.1:9090
