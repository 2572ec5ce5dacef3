import type { Origin } from '../../../core/error.js';

export type Program = 'kube-apiserver' | 'kubelet';

export interface Setting {
  /** Empty if it is not set. */
  readonly value: string;
  readonly origin?: Origin;
}

/** What is known of one program's settings. A kubelet's configuration fields go by the names of their flags. */
export interface ProgramSettings {
  /** For evidence: a path, or words such as `pod kube-system/kube-apiserver-1`. */
  readonly source: string;
  /** Whether the paths in it may be opened. Those that a server names never are. */
  readonly isLocal: boolean;
  /** What the source leaves open, as a line of evidence. */
  readonly caveat?: string;
  /** Nothing if the source cannot tell, as when a unit takes its flags from a file that is not here. */
  get(flag: string): Setting | undefined;
}
