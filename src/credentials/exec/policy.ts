import * as v from 'valibot';
import { decodeText, isMapping } from '../../core/encoding.js';
import { KubecredError, type Origin, systemCode } from '../../core/error.js';
import { fileProblem, MIB, readLimited } from '../../core/files.js';
import { envOf, type Host, pathsOf } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { homeOf } from '../../kubeconfig/locate.js';
import { parseYaml } from '../../kubeconfig/yaml.js';
import { findCommand } from './find-command.js';

/** Which exec plugins may run. */
export interface PluginPolicy {
  readonly allowed: readonly string[];
  readonly name: 'DenyAll' | 'Allowlist';
  /** Its line in kuberc. Absent for one that a program has set. */
  readonly origin?: Origin;
}

const text = v.nullish(v.string(), '');
const preferenceSchema = v.object({
  credentialPluginPolicy: text,
  credentialPluginAllowlist: v.nullish(v.array(v.object({ command: text, name: text }))),
});

function invalid(reason: string, origin: Origin | undefined): KubecredError {
  return new KubecredError('kuberc-invalid', `no plugin may run, since kuberc ${reason}`, {
    origin,
    fix: 'Set credentialPluginPolicy to AllowAll or DenyAll, or to Allowlist with a credentialPluginAllowlist of "- name: COMMAND".',
  });
}

/** From a kuberc Preference, or from client-node's policy, which has the same fields. Nothing for AllowAll. */
export function parsePolicy(value: unknown, origin: Origin | undefined, host: Host): PluginPolicy | undefined {
  const parsed = v.safeParse(preferenceSchema, value);
  if (!parsed.success) throw invalid('has a plugin policy of the wrong shape', origin);
  const { credentialPluginPolicy, credentialPluginAllowlist: list } = parsed.output;
  const name = credentialPluginPolicy || 'AllowAll';
  if (name !== 'AllowAll' && name !== 'DenyAll' && name !== 'Allowlist') {
    throw invalid(`names the unknown policy ${quote(name)}`, origin);
  }
  if (name !== 'Allowlist' && list) throw invalid(`has an allowlist under the policy ${name}`, origin);
  if (name === 'Allowlist' && !list?.length) throw invalid('has the policy Allowlist with no entries', origin);
  const allowed = (list ?? []).map((entry) => entry.command || entry.name);
  if (allowed.some((entry) => pathsOf(host).normalize(entry) !== entry || /.[\\/]$/.test(entry))) {
    throw invalid('has an allowlist entry that is blank, or not a clean path', origin);
  }
  return name === 'AllowAll' ? undefined : { name, allowed, origin };
}

/** Nothing, if every plugin may run. A policy that cannot be read allows none. */
async function loadKuberc(host: Host): Promise<PluginPolicy | undefined> {
  const named = envOf(host, 'KUBERC');
  if (named === 'off' || envOf(host, 'KUBECTL_KUBERC')?.toLowerCase() === 'false') return undefined;
  const paths = pathsOf(host);
  const file = paths.resolve(host.cwd, named ?? paths.join(homeOf(host) ?? '', '.kube', 'kuberc'));
  let rest = await readLimited(file, MIB).then(decodeText, (error: unknown) => {
    // A home that is absent or closed to this user holds no policy of theirs.
    if (!named && (/^ENO(?:ENT|TDIR)$/.test(systemCode(error) ?? '') || !findCommand(file, host))) return '';
    throw invalid(`cannot be read: ${fileProblem(error)}`, { file });
  });
  for (let linesBefore = 0; rest.trim(); ) {
    const document = parseYaml(rest);
    if ('problem' in document) {
      throw invalid(`is not YAML: ${document.reason}`, { file, line: linesBefore + (document.line ?? 1) });
    }
    const { value } = document;
    if (isMapping(value) && ('credentialPluginPolicy' in value || 'credentialPluginAllowlist' in value)) {
      return parsePolicy(value, { file, line: linesBefore + document.lineOf(['credentialPluginPolicy']) }, host);
    }
    linesBefore += document.text.split('\n').length - 1;
    rest = document.rest;
  }
  return undefined;
}

function enforce(policy: PluginPolicy | undefined, command: string, host: Host): void {
  if (!policy) return;
  const file = findCommand(command, host)?.file;
  if (policy.allowed.some((entry) => entry === command || (file && findCommand(entry, host)?.file === file))) return;
  const owner = policy.origin ? 'kuberc' : "program's";
  const reason = policy.name === 'DenyAll' ? `the ${owner} policy is DenyAll` : `it is not on the ${owner} allowlist`;
  throw new KubecredError('exec-denied', `the exec plugin ${quote(command)} may not run: ${reason}`, {
    origin: policy.origin,
    details: { command },
    // kubectl 1.35 knows only `name`, and fails every command on an entry with `command`.
    fix: `If you trust it, use the policy Allowlist and add to credentialPluginAllowlist:\n  - name: ${JSON.stringify(command)}`,
  });
}

/** Throws unless both the program's own policy and the user's kuberc let this plugin run. kuberc is read each time. */
export async function checkPluginPolicy(command: string, host: Host, own?: PluginPolicy): Promise<void> {
  enforce(own, command, host);
  enforce(await loadKuberc(host), command, host);
}
