// A client that is not kubecred. It prints who the kubeconfig in effect logs in as, and then makes a write.
import { AuthenticationV1Api, CoreV1Api, KubeConfig } from '@kubernetes/client-node';

const config = new KubeConfig();
config.loadFromDefault();
const { status } = await config.makeApiClient(AuthenticationV1Api).createSelfSubjectReview({ body: {} });
const write = await config
  .makeApiClient(CoreV1Api)
  .createNamespacedConfigMap({ namespace: 'default', body: { metadata: { generateName: 'windows-' } } })
  .then(
    () => 201,
    (error) => error.code,
  );
console.log(JSON.stringify({ user: status.userInfo.username, write, kubeconfig: process.env.KUBECONFIG }));
