# headgate serve examples/forward-auth/headgate.yaml
# Each proxy in this folder listens on port 8000, asks Headgate on 8083, and passes requests to a service on 3000.
rules:
  - name: site
    limit: 100
    per: 1m
  - name: login
    match: { path: /login, method: POST }
    algorithm: sliding-log
    limit: 5
    per: 15m

forwardAuth: { listen: 127.0.0.1:8083 }
