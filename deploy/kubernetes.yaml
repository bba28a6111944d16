# Two gateways that share their limits in Redis. Set the image and the upstream, and then run:
#   kubectl create secret generic headgate --from-literal=REDIS_URL=redis://redis:6379
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: headgate
data:
  # The gateways reload this when it changes.
  policy.yaml: |
    store:
      url: ${REDIS_URL}
      instances: 2
    # The ingress controller, which has a private address, reports each client's address.
    trustedProxies: private
    rules:
      - name: api
        limit: 100
        per: 1m
    gateway:
      listen: 0.0.0.0:8080
      accessLog: stdout
      routes:
        - upstream: http://app:3000
    health:
      listen: 0.0.0.0:9091
    # The dashboard stays on the pod's loopback: kubectl port-forward deployment/headgate 9090
    admin: {}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: headgate
spec:
  replicas: 2
  selector:
    matchLabels: { app: headgate }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app: headgate }
    spec:
      # This covers the preStop sleep, the 25 s that requests in flight may take, and the last writes to the store.
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: headgate }
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: headgate
          image: headgate
          imagePullPolicy: IfNotPresent
          args: [serve, /etc/headgate/policy.yaml, --state, /var/lib/headgate/state]
          envFrom:
            - secretRef: { name: headgate }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: health, containerPort: 9091 }
          startupProbe:
            httpGet: { path: /readyz, port: health }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            timeoutSeconds: 5
          lifecycle:
            # Requests still arrive for a few seconds after a pod is told to stop.
            preStop:
              exec: { command: [sleep, "10"] }
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: policy, mountPath: /etc/headgate, readOnly: true }
            - { name: state, mountPath: /var/lib/headgate }
      volumes:
        - name: policy
          configMap: { name: headgate }
        - name: state
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: headgate
spec:
  selector: { app: headgate }
  ports:
    - { name: http, port: 80, targetPort: http }
---
# The policy trusts X-Forwarded-For from any private address, so only the ingress controller may connect.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: headgate
spec:
  podSelector:
    matchLabels: { app: headgate }
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: ingress-nginx }
      ports: [{ port: http }]
    - ports: [{ port: health }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: headgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: headgate }
