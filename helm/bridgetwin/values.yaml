# Required: image.repository, token.existingSecret, kafka.brokers, and sites or storage.existingClaim.
# The chart makes no secret, and takes none as a value. See docs/how-to/fleet.md.

image:
  # Where you pushed the images of deploy/Dockerfile: TAG, TAG-trainer and, for a GPU, TAG-gpu.
  repository: ""
  tag: "" # by default the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

# The shared token, which has every right on the page and its API: 16 or more ASCII characters.
token:
  existingSecret: ""
  key: token
# The file that `twin accounts add` writes. It gives each person, screen and logger a name and rights.
accounts: {existingSecret: "", key: accounts.toml}

kafka:
  brokers: [] # host:port
  prefix: twin # of the topics' names
  partitions: 12 # of topics that do not exist yet; workers beyond this number stand idle
  tls:
    enabled: true
    ca: {existingSecret: "", key: ca.crt} # by default the system's authorities
    client: {existingSecret: ""} # for mutual TLS: a secret with tls.crt and tls.key
  sasl:
    mechanism: SCRAM-SHA-512
    username: ""
    password: {existingSecret: "", key: password}

# Nothing is written to InfluxDB without a url, except for a site with its own [influx] table.
influx:
  url: ""
  org: bridgetwin
  bucket: bridgetwin
  token: {existingSecret: "", key: token}
  ca: {existingSecret: "", key: ca.crt}

# Every folder of the volume with a site.toml is monitored. These are put there, each under its key:
#
#   sites:
#     sutong: {example: sutong}
#     river: {file: "the text of site.toml"}    # or --set-file sites.river.file=river/site.toml
#
# Taking a site out of this list deletes nothing and does not stop it.
sites: {}

# One volume holds the sites, their predictors and their data. It needs working file locks.
storage:
  existingClaim: ""
  className: "" # by default the cluster's
  size: 100Gi
  accessMode: ReadWriteMany # ReadWriteOnce will do for a cluster of one node

# From `resources` on, these settings are also taken by gateway, page, tracking and retraining.
worker:
  replicas: 2
  gpus: 0
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 4Gi}
  env: []
  envFrom: [] # such as a secret with the passwords that site files name
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# It takes the sites' [[source]] tables and POST /api/samples to Kafka.
gateway:
  enabled: true
  # For loggers with no account, so that they cannot act on alarms. Only inside the cluster may they share the page's.
  token: {existingSecret: "", key: token}
  service: {type: ClusterIP, port: 8001}
  ingress: {host: "", tlsSecret: "", className: "", annotations: {}}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}

page:
  replicas: 2
  service: {type: ClusterIP, port: 8000}
  ingress: {host: "", tlsSecret: "", className: "", annotations: {}}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# `twin track` for each site.
tracking:
  enabled: true
  withModel: true # compares the modes with the FE model's, which needs the trainer's image
  schedule: "10 * * * *"
  timeZone: Etc/UTC
  deadlineSeconds: 21600
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 2Gi}

# `twin retrain --if-due` for each site, in the trainer's image. A site's [retrain] table says when it is due.
retraining:
  enabled: true
  schedule: "40 * * * *"
  timeZone: Etc/UTC
  deadlineSeconds: 82800
  gpus: 0
  resources:
    requests: {cpu: "2", memory: 4Gi}
    limits: {memory: 8Gi}

# For the pods whose `gpus` is above 0, which run the image TAG-gpu.
gpu:
  resource: nvidia.com/gpu
  runtimeClassName: ""

listenAddress: 0.0.0.0 # inside each pod

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch # else each start would walk the whole archive
  seccompProfile: {type: RuntimeDefault}
