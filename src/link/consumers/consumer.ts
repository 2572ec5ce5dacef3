import { clusterFields } from '../../kube/advertise.js';
import type { Labels, Manifest } from '../../kube/manifests.js';
import { formatKubeconfig } from '../../kubeconfig/write.js';

/** All that a consumer's objects may say about a link. */
export interface Destination {
  readonly name: string;
  readonly server: string;
  readonly certificateAuthority?: string;
  readonly tlsServerName?: string;
  readonly worker: { readonly namespace: string };
}

/** The Secret that one kind of program reads. */
export interface Consumer {
  secretName(link: Pick<Destination, 'name'>): string;
  /** Opaque by default. */
  readonly type?: string;
  labels?(link: Destination): Labels;
  annotations?(link: Destination): Labels;
  /** The key that holds the token. */
  key(link: Destination): string;
  /** That key's text. */
  render(link: Destination, token: string): string;
  otherData?(link: Destination): Labels;
  /** Objects without a token, which the CLI creates after the Secret and the controller never touches. */
  companions?(link: Destination, namespace: string): Manifest[];
  /** Any change restarts the program, so tokens are long, and those of one namespace are renewed together. */
  readonly restarts?: boolean;
  /** What is left for the user to do. */
  advice?(link: Destination): string;
}

/** One context, named after the link. */
export function kubeconfigOf(link: Destination, user: Labels): string {
  const cluster = clusterFields({ ...link, insecure: false, warnings: [] });
  return formatKubeconfig([{ name: link.name, namespace: link.worker.namespace, cluster, user }]);
}

export function renderKubeconfig(link: Destination, token: string): string {
  return kubeconfigOf(link, { token });
}
