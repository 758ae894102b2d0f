apiVersion: apps/v1
kind: Deployment
metadata: {name: spark-master}
spec:
  replicas: 1
  selector: {matchLabels: {app: spark-master}}
  template:
    metadata: {labels: {app: spark-master}}
    spec:
      containers:
        - name: spark-master
          image: lexloom
          args: [spark-class, org.apache.spark.deploy.master.Master]
          resources: {requests: {cpu: 250m, memory: 1536Mi}, limits: {memory: 1536Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: spark-master}
spec:
  selector: {app: spark-master}
  ports: [{port: 7077}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: spark-worker}
spec:
  replicas: 2
  selector: {matchLabels: {app: spark-worker}}
  template:
    metadata: {labels: {app: spark-worker}}
    spec:
      containers:
        - name: spark-worker
          image: lexloom
          args: [spark-class, org.apache.spark.deploy.worker.Worker, --cores, "8", --memory, 2g, --work-dir, /tmp/spark,
                 "spark://spark-master:7077"]
          resources: {requests: {cpu: "8", memory: 16Gi}, limits: {memory: 16Gi}}
