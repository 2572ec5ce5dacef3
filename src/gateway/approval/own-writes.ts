// `renew` needs the real login, `link` reaches a remote by itself, and --kubeconfig can name any file. No gateway can hold
// such a write. So in a shell that points at a gateway, one to a guarded cluster is refused until that is unlocked.
import type { FollowedRequest } from '../../client/follow.js';
import type { Session } from '../../client/session.js';
import { KubecredError } from '../../core/error.js';
import { ifPossible } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { loadUpstream } from '../../kubeconfig/marker.js';
import { parseRequestInfo } from '../policy/request-info.js';
import { examineShell } from '../shell.js';
import { findGuards, isGuardedRequest, isLifted, loadGuards, unlockCommand } from './guards.js';

/** `kubeconfig` is the flag. */
export function createWriteCheck(
  kubeconfig: string | undefined,
  host: Host,
): (session: Session, request: FollowedRequest) => Promise<void> {
  let shell: ReturnType<typeof examineShell> | undefined;
  return async (session, { method, path: url }) => {
    const info = ifPossible(() => parseRequestInfo(method, url));
    if (info && !isGuardedRequest(info, { method, url })) return;
    if (ifPossible(() => loadGuards(host).guards.length) === 0) return;
    if (!(await (shell ??= examineShell(kubeconfig, host))).usesGateway) return;
    const { target } = session;
    // A gateway holds the write itself.
    if ((await loadUpstream(target)).server !== target.endpoint.server) return;
    const { guards, unlocks } = loadGuards(host);
    const guard = (await findGuards(guards, target, session)).find((each) => !isLifted(each, unlocks));
    if (!guard) return;
    throw new KubecredError('cluster-guarded', `${quote(guard.context)} is guarded, and this command writes to it`, {
      evidence: ['The write does not pass through the gateway, so it cannot wait for an answer'],
      fix: `Allow writes for a time, and run the command again:\n  ${unlockCommand(guard.context)}`,
    });
  };
}
