import type { Credential } from '../credentials/credential.js';
import type { Kubeconfig } from '../kubeconfig/load.js';
import { examineClock } from './clock.js';
import { examineConnection } from './connection.js';
import { examineCredential } from './credential/examine.js';
import { examineIdentity } from './identity/examine.js';
import { examineSelection } from './kubeconfig/selection.js';
import { examineKubelet } from './kubelet/examine.js';
import { createLedger, type Filed, type Ledger } from './ledger.js';
import { streamNamedBy } from './named-files.js';
import type { Observation } from './observation.js';
import { examinePermission } from './permission.js';
import { askAnonymously, createFixedSession } from './session.js';
import type { Run, Visit } from './visit.js';

export interface ContextResult extends Filed {
  /** Who the server takes the caller for. */
  readonly username?: string;
  readonly expiresAt?: Date;
}

/** The hops that need both a credential and a connection. */
async function examineAccess(visit: Visit, credential: Credential, ledger: Ledger): Promise<ContextResult> {
  const session = createFixedSession(visit, credential);
  try {
    const { username, accepted } = await examineIdentity(visit, session, credential, ledger);
    if (!accepted) return { ...ledger.close('not checked, since you are not logged in'), username };
    ledger.add('permission', ...(await examinePermission(visit, session, username)));
    visit.onProgress({ message: 'asking the API server to call a kubelet' });
    const { node, pod, apiserverFlags, kubeletConfig, signal, requestTimeout: timeout } = visit.options;
    ledger.add(
      'kubelet',
      ...(await examineKubelet(session, { node, pod, apiserverFlags, kubeletConfig, signal, timeout })),
    );
    return { ...ledger.close('not checked'), username };
  } finally {
    await session.close();
  }
}

/** Takes the steps that `connect` takes, one at a time, and goes on past a failure wherever the next hop allows. */
export async function examineContext(
  run: Run,
  config: Kubeconfig,
  aboutFiles: readonly Observation[] = [],
): Promise<ContextResult> {
  const ledger = createLedger(run.options.context || config.currentContext);
  ledger.add('kubeconfig', ...aboutFiles);
  const chosen = await examineSelection(run, config, ledger);
  if (!chosen) return ledger.close('not checked, since the kubeconfig cannot be used');
  const visit = { ...run, config, selection: chosen.selection, target: chosen.target };
  const stream = run.options.offline && streamNamedBy(visit.target);
  if (stream) return ledger.close(`not checked offline, since ${stream} is a pipe or a device`);

  const { credential, observations } = await examineCredential(visit, chosen.userError);
  ledger.add('credential', ...observations);
  ledger.hide(credential?.token?.reveal(), credential?.basic?.password.reveal());
  const { expiresAt } = credential ?? {};

  const isConnected = await examineConnection(visit, credential, ledger);
  if (run.options.offline) return { ...ledger.close('not checked offline'), expiresAt };
  if (!isConnected) return { ...ledger.close('not checked, since there is no usable connection'), expiresAt };
  if (credential) return { ...(await examineAccess(visit, credential, ledger)), expiresAt };
  // A wrong clock also makes plugins fail.
  const asked = run.host.clock.now();
  ledger.add('tls', ...examineClock(await askAnonymously(visit, '/version'), asked, run.host));
  return ledger.close('not checked, since there is no credential');
}
