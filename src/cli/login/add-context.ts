// `kubecred login` with a server and an issuer: it logs in, asks the API server, and only then writes the context.
import type { ConnectOptions } from '../../client/options.js';
import { ifPossible } from '../../core/files.js';
import type { Host } from '../../core/host.js';
import { shellCommand } from '../../core/shell-command.js';
import { printable, quote } from '../../core/text.js';
import type { Credential } from '../../credentials/credential.js';
import { findCommand } from '../../credentials/exec/find-command.js';
import { checkPluginPolicy } from '../../credentials/exec/policy.js';
import { logInOnRequest, storedAccount, withLoginHint } from '../../credentials/oidc/requested.js';
import { needsPerson } from '../../credentials/oidc/settings.js';
import { createOidcSource } from '../../credentials/oidc/source.js';
import { locateLogin } from '../../credentials/oidc/store-path.js';
import { saveKubeconfig } from '../../issue/destination.js';
import type { Login } from '../../issue/login.js';
import { planNewKubeconfig } from '../../issue/new.js';
import { loadKubeconfig } from '../../kubeconfig/load.js';
import { resolveTarget } from '../../kubeconfig/resolve.js';
import { resolveEndpoint } from '../../kubeconfig/resolve-endpoint.js';
import { emptyCluster } from '../../kubeconfig/schema.js';
import { overlay } from '../../kubeconfig/settings.js';
import type { Target } from '../../kubeconfig/target.js';
import { printWarnings } from '../issued.js';
import { note, noteWarning } from '../output.js';
import { describeLogin } from './identity.js';
import { noteAccountChange } from './log-in.js';
import { findSingleSignOn, loadOwnKubeconfig, proveToken } from './single-sign-on.js';
import { execStanza, type OidcStanza, withLoginHintArg } from './stanza.js';

export interface NewContext extends OidcStanza {
  readonly force?: boolean;
}

/** The command that kubectl can run. What npx puts on PATH is gone when this process ends. */
function ownCommand(host: Host): string {
  const isInstalled = (name: string): boolean => /^(?!.*[\\/]_npx[\\/])./.test(findCommand(name, host)?.file ?? '');
  return ['kubecred', 'kubectl-cred'].find(isInstalled) ?? process.argv[1] ?? 'kubecred';
}

/** The context that is about to be written, with no credential. */
function plannedTarget({ name, cluster }: Login, options: ConnectOptions, host: Host): Target {
  const { as: user, asUid: uid, asGroups: groups = [] } = options;
  return {
    context: name,
    cluster: '',
    user: '',
    endpoint: resolveEndpoint(overlay(undefined, emptyCluster(), cluster, host)).endpoint,
    auth: { impersonation: user ? { user, uid, groups, extra: new Map() } : undefined },
    namespace: options.namespace || 'default',
    origin: { file: '(options)' },
  };
}

export async function noteIfNotCurrent(context: string, options: ConnectOptions, host: Host): Promise<void> {
  if ((await loadKubeconfig(options, host)).currentContext === context) return;
  const file = options.kubeconfig ? ['--kubeconfig', options.kubeconfig] : [];
  note(`To make it the current one:\n  ${shellCommand('kubectl', 'config', 'use-context', context, ...file)}`);
}

export async function addContext(
  wanted: NewContext,
  host: Host,
  options: ConnectOptions,
  signal: AbortSignal,
): Promise<void> {
  const program = ownCommand(host);
  await checkPluginPolicy(program, host, undefined);
  const planning = { ...options, server: options.server ?? '', merge: true, force: wanted.force };
  const { login, destination, warnings } = await planNewKubeconfig(planning, execStanza(wanted.args, program));
  const own = await loadOwnKubeconfig(options, host);
  const earlier = ifPossible(() => findSingleSignOn(resolveTarget(own, { context: login.name }, host), host));
  // The same command, run again, keeps the account that the context was given.
  const keepsHint = earlier?.settings.issuer === wanted.settings.issuer && !wanted.settings.parameters.login_hint;
  const earlierHint = keepsHint ? earlier.settings.parameters.login_hint : undefined;
  const settings = withLoginHint(wanted.settings, earlierHint);

  const confirm = async (credential: Credential, hint = earlierHint): Promise<void> => {
    const proof = await proveToken(plannedTarget(login, options, host), credential, host, options, signal);
    const exec = execStanza(hint ? withLoginHintArg(wanted.args, hint) : wanted.args, program);
    await saveKubeconfig(destination, { ...login, user: { ...login.user, exec } }, signal);
    note(describeLogin(login.name, proof, host));
  };
  if (needsPerson(settings)) {
    const before = earlier && storedAccount(earlier.settings, earlier.host);
    const isNewContext = earlier?.file !== locateLogin(settings, host);
    const request = {
      isNewContext,
      isShared: true,
      kubeconfig: destination?.file,
      timeout: options.execTimeout,
      confirm,
    };
    noteAccountChange([login.name], before, (await logInOnRequest(settings, host, request, signal)).account);
  } else {
    await confirm(await createOidcSource(settings, host)(signal, { requested: true }));
  }
  note(`Wrote the context to ${printable(destination?.file ?? '')}. It holds no token.`);
  printWarnings({ warnings });
  if (!/^kubec[a-z-]+$/.test(program)) noteWarning(`kubecred is not on PATH, so the context runs ${quote(program)}.`);
  await noteIfNotCurrent(login.name, options, host);
}
