apiVersion: v1
kind: Pod
metadata:
  labels:
    component: kube-apiserver
  name: kube-apiserver
  namespace: kube-system
spec:
  containers:
    - command:
        - kube-apiserver
        - --etcd-servers=https://127.0.0.1:2379
        - --kubelet-client-certificate=/pki/client.crt
        # - --kubelet-client-key=/pki/client.key
        - --kubelet-preferred-address-types=InternalIP,Hostname
      image: kube-apiserver:v1.34.3
      name: kube-apiserver
  hostNetwork: true
