# yaml-language-server: $schema=../dist/policy.schema.json
# Three paid plans and a guarded login.

callers:
  hobby: { apiKeys: ["${HOBBY_KEY}"], tier: free }
  acme: { apiKeys: ["${ACME_KEY}"], tier: pro }
  globex: { apiKeys: ["${GLOBEX_KEY}"], tier: enterprise }

rules:
  - name: api
    match: { path: /api/** }
    key: caller # a request with no known key is counted by its address, at the default tier
    defaultTier: free
    tiers:
      free:
        rate: { limit: 60, per: 1m, burst: 10 }
      pro:
        rate: { limit: 600, per: 1m, burst: 100 }
        monthly: { algorithm: quota, limit: 100000, per: month }
      enterprise:
        rate: { limit: 6000, per: 1m, burst: 1000 }

  - name: login
    match: { path: /login, method: POST }
    algorithm: sliding-log
    limit: 5
    per: 15m
    chargeOn: [401, 403]

gateway:
  listen: 127.0.0.1:8080
  routes:
    - path: /**
      upstream: "${UPSTREAM:-http://127.0.0.1:3000}"
      gate: { concurrency: adaptive } # sheds what the service has no capacity for
