// The exec plugins whose work kubecred can do.
import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { resolveAzureIdentity } from '../aks/identity.js';
import { formatAksArgs, parseAksArgs } from '../aks/settings.js';
import { parseDoctlArgs } from '../doks/settings.js';
import { parseAuthenticatorArgs, parseAwsArgs } from '../eks/settings.js';
import { programName } from '../exec/call.js';
import { formatGkeArgs, parseGkePluginArgs } from '../gke/settings.js';
import { argsOfGetToken } from '../oidc/flags.js';
import { hasFlag } from '../plugin-flags.js';
import { type BuiltIn, formatBuiltIn, parseBuiltIn } from './logins.js';
import { orError } from './stanza.js';

export interface PluginReplacement {
  /** The built-in login that does the plugin's work, or why there is none. */
  readonly login: BuiltIn | KubecredError;
  /**
   * The flags of `get-token` for that login, if they are not the plugin's. Where the plugin uses a person's login with
   * the vendor's CLI, they are those of a program's login to that cloud.
   */
  readonly flags?: readonly string[];
}

function replaceWith(parse: () => BuiltIn, forPrograms?: () => readonly string[] | undefined): PluginReplacement {
  const login = orError(parse);
  if (!(login instanceof KubecredError)) return { login, flags: formatBuiltIn(login) };
  return { login, flags: login.code === 'cloud-unsupported' ? forPrograms?.() : undefined };
}

function replaceAzureKubelogin(args: readonly string[], host: Host): PluginReplacement {
  const parse = (): BuiltIn => {
    const settings = parseAksArgs(args);
    resolveAzureIdentity(settings, host);
    return { kind: 'aks', settings };
  };
  return replaceWith(parse, () => {
    const { serverId, environment } = parseAksArgs(args).given;
    return formatAksArgs({ given: { serverId, environment }, variables: 'replace' });
  });
}

/** `host` has the stanza's variables. */
export function findReplacement(exec: ExecSpec, host: Host): PluginReplacement | undefined {
  const args = exec.args.map((arg) => arg.reveal());
  const name = programName(exec.command);
  if (name === 'aws' && args.includes('eks') && args.includes('get-token')) {
    return replaceWith(() => ({ kind: 'eks', settings: parseAwsArgs(args) }));
  }
  if (name === 'aws-iam-authenticator' && args.includes('token')) {
    return replaceWith(() => ({ kind: 'eks', settings: parseAuthenticatorArgs(args, host) }));
  }
  if (name === 'gke-gcloud-auth-plugin') {
    return replaceWith(() => ({ kind: 'gke', settings: parseGkePluginArgs(args, host) }), formatGkeArgs);
  }
  if (name === 'doctl' && args.includes('exec-credential')) {
    return replaceWith(() => ({ kind: 'doks', settings: parseDoctlArgs(args) }));
  }
  const isKubelogin =
    name === 'kubectl' ? args[0] === 'oidc-login' : name === 'kubelogin' || name === 'kubectl-oidc_login';
  const own = isKubelogin && argsOfGetToken(args);
  if (!own) return undefined;
  // int128's kubelogin and Azure's are different programs, and each has a flag that the other lacks.
  const [isOidc, isAzure] = [hasFlag(own, 'oidc-issuer-url'), hasFlag(own, 'server-id')];
  if (isOidc && !isAzure) return replaceWith(() => parseBuiltIn(own));
  return isAzure && !isOidc && name === 'kubelogin' ? replaceAzureKubelogin(own, host) : undefined;
}
