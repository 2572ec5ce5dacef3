import { clusterFields } from '../../kube/advertise.js';
import type { Labels, Manifest } from '../../kube/manifests.js';
import type { Rule } from '../../kube/rbac.js';
import type { ResourceAttributes } from '../../kube/reviews.js';
import { formatKubeconfig } from '../../kubeconfig/write.js';
import type { Consumer, RemoteAddress } from '../spec.js';

/** All that a consumer's objects may say about a link. `version` is its record's format, if it has one. */
export type Destination = RemoteAddress & {
  readonly name: string;
  readonly version?: number;
  readonly consumer: Consumer;
};

/** Something without which the program cannot work. */
export interface Need {
  /** All of these. `write` is the right to create or change anything at all. */
  readonly permissions: readonly ResourceAttributes[] | 'write';
  /** What happens without them. */
  readonly problem: string;
  readonly fix: string;
}

/** The Secret that one kind of program reads, and what that program needs. */
export interface ConsumerFormat {
  secretName(link: Pick<Destination, 'name'>): string;
  /** The program finds the Secret by that name only. */
  readonly hasFixedName?: boolean;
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
  companions?(link: Destination): Manifest[];
  /** The days that a token lasts by default, if a new one costs the program something. */
  readonly days?: number;
  /** Any change restarts the program, so the tokens of one namespace are renewed together. */
  readonly restarts?: boolean;
  /** A path of the control plane's API that exists if the program is installed. */
  installation?(link: Destination): string;
  /** `settings` is the `data` of the object at that path. */
  needs?(link: Destination, settings: Labels): Need[];
  /** Roles that the program needs beside its rights. Without a namespace, they are cluster-wide. */
  extraRoles?(link: Destination): { readonly namespace?: string; readonly rules: Rule[]; readonly allows: string }[];
  /** What is left for the user to do. */
  advice?(link: Destination): string;
  /** What goes wrong even with the right roles. */
  readonly warning?: string;
}

/** One context, named after the link. */
export function kubeconfigOf(link: Destination, user: Labels): string {
  const cluster = clusterFields({ ...link, insecure: false, warnings: [] });
  return formatKubeconfig([{ name: link.name, namespace: link.consumer.remoteNamespace, cluster, user }]);
}

export function renderKubeconfig(link: Destination, token: string): string {
  return kubeconfigOf(link, { token });
}

export function needToWrite(program: string): Need {
  return {
    permissions: 'write',
    problem: `${program} can apply nothing: no role lets it create or change an object`,
    fix: 'Give it the ClusterRole admin in the namespaces that it deploys to.',
  };
}
