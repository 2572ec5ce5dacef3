import type { Binaries } from '../binaries.js';
import { findProgram } from '../find-program.js';
import { run } from '../run.js';

export const PROGRAMS = [
  'containerd',
  'containerd-shim-runc-v2',
  'ctr',
  'busybox',
  'ip',
  'mount',
  'nsenter',
  'tar',
  'unshare',
];

export const NAMESPACES = ['--net', '--mount', '--pid', '--uts', '--ipc'];

/** Why this machine cannot run a kubelet, or undefined if it can. */
export async function whyNoNode(binaries: Binaries): Promise<string | undefined> {
  if (process.platform !== 'linux' || process.getuid?.() !== 0) return 'the kubelet needs root on Linux';
  if (!binaries.kubelet || !binaries.runc) return "the lab's binaries include no kubelet or no runc";
  for (const name of PROGRAMS) if (!findProgram(name)) return `${name} is not installed`;
  const { code, stderr } = await run('unshare', [...NAMESPACES, '--fork', '--mount-proc', 'true']);
  return code === 0 ? undefined : `namespaces cannot be made here (${stderr.trim()})`;
}
