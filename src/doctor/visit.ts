import type { KubecredError } from '../core/error.js';
import type { Host } from '../core/host.js';
import type { Credential } from '../credentials/credential.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import type { Selection } from '../kubeconfig/select.js';
import type { Target } from '../kubeconfig/target.js';
import type { DiagnoseOptions } from './options.js';

/** What doctor is waiting for. */
export interface Progress {
  readonly message: string;
  /** A plugin is running, and may be using the terminal. */
  readonly mayPrompt?: boolean;
}

export type Login = Promise<Credential | KubecredError>;

/** What the contexts of one examination share. */
export interface Run {
  readonly options: DiagnoseOptions;
  readonly host: Host;
  /** Milliseconds for each step on the network. */
  readonly timeout: number;
  /** Plugins that the kubeconfig does not name may be tried, in order to offer them as a repair. */
  readonly repairing: boolean;
  readonly onProgress: (progress: Progress) => void;
  /** Logins by what selects their identity, so that contexts with one user log in once. */
  readonly logins: Map<string, Login>;
  /** Runs work that may ask the user something, after all such work before it. */
  readonly inTurn: <T>(work: () => Promise<T>) => Promise<T>;
}

/** One context under examination. */
export interface Visit extends Run {
  readonly config: Kubeconfig;
  readonly selection: Selection;
  readonly target: Target;
}
