# headgate serve examples/envoy/headgate.yaml
envoy:
  listen: 127.0.0.1:8081
  httpListen: 127.0.0.1:8082
  config: [ratelimit.yaml]
