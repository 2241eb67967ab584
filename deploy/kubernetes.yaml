# An agent with gatewayd as its sidecar (Kubernetes 1.29 or newer). Only the gateway's container has the workspace.
# Replace the two images, and the claim `workspace`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: gatewayd-policy
data:
  agent.yaml: |
    version: 1
    workspace: /workspace
    callers:
      - {name: agent, socket: /run/gatewayd/gateway.sock, socket_group: 10000}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: agent
spec:
  serviceName: agent
  replicas: 1
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: gatewayd
          image: registry.example.com/gatewayd:0.1.0
          restartPolicy: Always
          args:
            - serve
            - --policy=/etc/gatewayd
            - --socket=/var/lib/gatewayd/run/gateway.sock
            - --state-dir=/var/lib/gatewayd/state
            - --metrics=0.0.0.0:9464
          ports:
            - {name: metrics, containerPort: 9464}
          # Not /healthz, which also fails for a typo in a policy while reads go on. Alert on that one.
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsUser: 10001
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: workspace, mountPath: /workspace, readOnly: true}
            - {name: policy, mountPath: /etc/gatewayd, readOnly: true}
            - {name: state, mountPath: /var/lib/gatewayd}
            - {name: socket, mountPath: /run/gatewayd}
      containers:
        - name: agent
          image: registry.example.com/agent:1.0.0
          env:
            - {name: GATEWAYD_ADDRESS, value: "unix:/run/gatewayd/gateway.sock"}
          securityContext:
            runAsUser: 10002
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/gatewayd, readOnly: true}
      volumes:
        - name: workspace
          persistentVolumeClaim: {claimName: workspace, readOnly: true}
        - name: policy
          configMap: {name: gatewayd-policy}
        - name: socket
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
  # The audit log outlives the pod.
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
