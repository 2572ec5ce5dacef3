import { createHost } from '../core/host.js';
import { loadKubeconfig } from '../kubeconfig/load.js';
import { resolveTarget } from '../kubeconfig/resolve.js';
import { type ConnectOptions, checkOptions } from './options.js';
import { checkFiles, createSession, type Session, type SessionOptions } from './session.js';

/** Finds the cluster and the login as kubectl does. */
export async function openSession(
  options: ConnectOptions = {},
  { http2 }: Pick<SessionOptions, 'http2'> = {},
): Promise<Session> {
  checkOptions(options);
  const host = createHost(options.host);
  const target = resolveTarget(await loadKubeconfig(options, host), options, host);
  const session = createSession(target, host, {
    requestTimeout: options.requestTimeout,
    execTimeout: options.execTimeout,
    http2,
  });
  await checkFiles(session);
  return session;
}
