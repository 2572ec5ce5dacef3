import type { Host } from '../../core/host.js';
import type { Endpoint } from '../../kubeconfig/target.js';

/** What a fix changes in the kubeconfig or the shell, so that it can be tried in memory. None of it chooses an account. */
export interface Adjustment {
  /** Follows "Tried", as in "port 6443". */
  readonly what: string;
  readonly endpoint?: Partial<Pick<Endpoint, 'server' | 'tlsServerName' | 'certificateAuthority' | 'proxyUrl'>>;
  /** Variables that choose the route. */
  readonly env?: Host['env'];
  /** The configured token, as it was before it was damaged. */
  readonly token?: string;
  /** The exec plugin's arguments. */
  readonly args?: readonly string[];
}

export interface Trial {
  /** `partial`: this fault is gone and another shows, or the rest could not be tried safely. */
  readonly outcome: 'works' | 'partial' | 'fails';
  readonly evidence: string;
}
