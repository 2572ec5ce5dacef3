import type { ConnectOptions } from '../../client/options.js';
import type { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import type { Offer } from '../contexts.js';
import type { Stage } from '../exchange.js';
import type { GrantHolder } from '../grants.js';
import type { RunFolder } from './folder.js';
import type { ListenAddress } from './listen.js';

/** What both ways of running a command start from. */
export interface RunPlan {
  readonly offers: readonly Offer[];
  /** Empty if the kubeconfig selects none. */
  readonly current: string;
  /** What the offers were taken from. It may itself lead to a gateway. */
  readonly config: Kubeconfig;
  /** The original kubeconfig files. */
  readonly sources: readonly string[];
  /** It gets the kubeconfig, as `config`. */
  readonly folder: RunFolder;
  /** It has a terminal only until the command starts. */
  readonly host: Host;
  readonly options: ConnectOptions;
  readonly holder: GrantHolder;
  readonly observers: readonly Stage[];
  /** In place of 127.0.0.1. */
  readonly listen?: ListenAddress;
  /** For a failure that does not stop the command. */
  readonly onProblem: (error: KubecredError) => void;
}

/** Keeps a kubeconfig working until it is closed. */
export interface Supply {
  close(): Promise<void>;
}
