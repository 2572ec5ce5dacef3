// What the two kinds of sandbox are planned from, and what each comes to.
import type { Host } from '../../core/host.js';
import type { Kubeconfig } from '../../kubeconfig/load.js';
import type { TargetOptions } from '../../kubeconfig/target.js';
import type { Kubeconfigs } from './kubeconfigs.js';
import type { LoginPath } from './login-path.js';
import type { LoginsToHide } from './logins.js';
import type { Mount } from './mounts.js';

export interface SandboxFlags {
  /** False for `--no-isolate`. */
  readonly isolate?: boolean;
  readonly allowRead?: readonly string[];
  readonly allowWrite?: readonly string[];
  readonly allowEnv?: readonly string[];
  readonly allowHost?: readonly string[];
  readonly ask?: boolean;
}

/** `hide`: the command sees everything but the logins. `isolate`: it sees only what it is given. */
export type SandboxKind = 'hide' | 'isolate';

export type SandboxVariables = Readonly<Record<string, string | undefined>>;

export interface LayoutInput {
  readonly command: readonly string[];
  readonly config: Kubeconfig;
  readonly options: SandboxFlags & TargetOptions;
  readonly host: Host;
  readonly kubeconfigs: Kubeconfigs;
  readonly logins: LoginsToHide;
}

/** What `run` has made for the command. */
export interface RunFiles {
  /** The gateway's kubeconfig, in the run's own folder. */
  readonly kubeconfig: string;
  readonly variables: SandboxVariables;
  /** Files that the command must not change. */
  readonly locked: readonly string[];
}

export interface Layout {
  /** Options of bubblewrap. */
  readonly namespaces: readonly string[];
  readonly mounts: readonly Mount[];
  /** Variables are not passed as arguments, which any user could read. */
  readonly env: SandboxVariables;
  readonly watched: readonly LoginPath[];
  /** Whether the command may keep an inherited descriptor, given what /proc shows as its target. */
  readonly mayInherit: (target: string) => boolean;
}

export interface Planner {
  /** For exec plugins, which run outside and must not find anything that the command wrote. */
  readonly pluginHost?: Pick<Host, 'env' | 'cwd'>;
  /** `gateways` are further folders to hide. */
  readonly layOut: (files: RunFiles, gateways: readonly LoginPath[]) => Layout;
}
