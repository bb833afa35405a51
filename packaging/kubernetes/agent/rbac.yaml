apiVersion: v1
kind: Namespace
metadata:
  name: vipsmith-agent
  labels:
    # The agent needs the host's network.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: agent, namespace: vipsmith-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: vipsmith-agent}
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
# A RoleBinding in each Service's namespace does as well.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: vipsmith-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vipsmith-agent}
subjects:
  - {kind: ServiceAccount, name: agent, namespace: vipsmith-agent}
