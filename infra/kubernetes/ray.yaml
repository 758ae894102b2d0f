apiVersion: apps/v1
kind: Deployment
metadata: {name: ray-head}
spec:
  replicas: 1
  selector: {matchLabels: {app: ray-head}}
  template:
    metadata: {labels: {app: ray-head}}
    spec:
      containers:
        - name: ray-head
          image: lexloom
          args: [python, /opt/lexloom/ray_node.py, --object-store-memory=200000000, --head, --num-cpus=0,
                 --include-dashboard=false]
          resources: {requests: {cpu: 500m, memory: 4Gi}, limits: {memory: 4Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: ray-head}
spec:
  clusterIP: None
  selector: {app: ray-head}
  ports: [{name: nodes, port: 6379}, {name: client, port: 10001}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ray-worker}
spec:
  replicas: 1
  selector: {matchLabels: {app: ray-worker}}
  template:
    metadata: {labels: {app: ray-worker}}
    spec:
      containers:
        - name: ray-worker
          image: lexloom
          args: [python, /opt/lexloom/ray_node.py, --object-store-memory=200000000, "--address=ray-head:6379", --num-cpus=8]
          resources: {requests: {cpu: "8", memory: 16Gi}, limits: {memory: 16Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ray-gpu-worker}
spec:
  replicas: 1
  selector: {matchLabels: {app: ray-gpu-worker}}
  template:
    metadata: {labels: {app: ray-gpu-worker}}
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      containers:
        - name: ray-gpu-worker
          image: lexloom
          args: [python, /opt/lexloom/ray_node.py, --object-store-memory=200000000, "--address=ray-head:6379", --num-cpus=8]
          resources: {requests: {cpu: "8", memory: 32Gi}, limits: {memory: 32Gi, nvidia.com/gpu: 1}}
