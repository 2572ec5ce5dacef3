import type { Socket } from 'node:net';
import type { Session } from '../client/session.js';
import type { KubecredError } from '../core/error.js';
import type { Host } from '../core/host.js';
import type { Credential } from '../credentials/credential.js';
import type { LoginMethod } from '../credentials/method.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import type { Marker } from '../kubeconfig/marker.js';
import type { Selection } from '../kubeconfig/select.js';
import type { Target } from '../kubeconfig/target.js';
import type { TlsSettings } from '../transport/handshake.js';
import type { Route } from '../transport/route.js';
import type { Trust } from '../transport/trust.js';
import type { Extension } from './aggregation/extension.js';
import type { CommandOutcome } from './command/outcome.js';
import type { DiagnoseOptions } from './options.js';
import type { Result } from './result.js';

/** What doctor is waiting for. */
export interface Progress {
  readonly message: string;
  /** A plugin is running, and might be using the terminal. */
  readonly mayPrompt?: boolean;
}

/** What the contexts of one examination share. */
export interface Run {
  readonly options: DiagnoseOptions;
  readonly host: Host;
  /** Milliseconds for each step on the network. */
  readonly timeout: number;
  /** Allows trying a plugin that the kubeconfig does not name, in order to offer it as a repair. */
  readonly repairing: boolean;
  /** Allows removing entries that no context uses. */
  readonly pruning: boolean;
  /** The path of the running command, if doctor was started as one. */
  readonly program?: string;
  /** A command will be watched, so doctor asks no question of its own about rights. */
  readonly isWatching?: boolean;
  readonly onProgress: (progress: Progress) => void;
  /** Set when the caller's kubeconfig leads to a gateway, and its source is examined: the caller's own choices. */
  readonly gateway?: { readonly context: string } & Pick<DiagnoseOptions, 'kubeconfig' | 'namespace'>;
  /** Logins by what selects their identity, so that contexts with one user log in once. */
  readonly logins: Map<string, Promise<Credential | KubecredError>>;
  /** Runs work that might prompt the user, after all such work before it. */
  readonly serialize: <T>(work: () => Promise<T>) => Promise<T>;
}

/** What checks learn for the checks after them. Each fact is set only when its step has worked. */
export interface Facts {
  config: Kubeconfig;
  selection: Selection;
  /** With a `userError`, it has the cluster and no login. */
  target: Target;
  method: LoginMethod;
  userError: KubecredError;
  /** The context leads to a gateway. */
  marker: Marker;
  credential: Credential;
  route: Route;
  /** The authorities that kubectl would trust. */
  trust: Trust;
  tls: TlsSettings;
  /** Open to the server, before TLS. */
  socket: Socket;
  /** Requests can be sent. */
  isConnected: true;
  /** The server accepts its credential. */
  session: Session;
  username: string;
  groups: readonly string[];
  extensions: readonly Extension[];
  /** What the watched command did. */
  command: CommandOutcome;
  /** Runs the hops up to the identity again, from another start. With `logsIn`, it gets a credential first. */
  rerun: (start: CheckState<never>, logsIn: boolean) => Promise<CheckState<never>>;
  /** This examination tries a fix, so it explains nothing. */
  isTrial: boolean;
}

/** The facts about a context that can be resolved. */
export type ContextFacts = 'config' | 'selection' | 'target' | 'method';

/** One context under examination, with at least the facts named by `Needs`. */
export type CheckState<Needs extends keyof Facts = ContextFacts> = Run &
  Partial<Facts> &
  Pick<Facts, Needs> & {
    /** Those of the checks before this one. */
    readonly results: readonly Result[];
  };

/** The server has accepted the credential. */
export type SessionState = CheckState<ContextFacts | 'session'>;

/** Examines one thing. It sets on `state` the facts that it learns. */
export type Check<Needs extends keyof Facts = ContextFacts> = (
  state: CheckState<Needs>,
) => readonly Result[] | Promise<readonly Result[]>;
