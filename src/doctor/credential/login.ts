import { KubecredError } from '../../core/error.js';
import { maskForReport } from '../../core/redact.js';
import { printable } from '../../core/text.js';
import type { Credential } from '../../credentials/credential.js';
import { adviceFor, createExecSource, programName, secretsOf } from '../../credentials/plugins.js';
import { keyOf } from '../../credentials/method.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { attempt } from '../result.js';
import type { CheckState } from '../check.js';
import { createStderrFilter } from './plugin-stderr.js';

// Without a terminal, a plugin that takes longer is nearly always waiting for someone who is not there.
const UNATTENDED_TIMEOUT_MS = 20_000;

async function runPlugin(
  spec: ExecSpec,
  { host, options, target, onProgress }: CheckState,
  mayPrompt: boolean,
): Promise<Credential | KubecredError> {
  const filter = createStderrFilter(secretsOf(spec, host), host.onHelperStderr);
  const timeout = options.execTimeout ?? (host.interactive ? undefined : UNATTENDED_TIMEOUT_MS);
  const onHelperStderr = (chunk: Uint8Array): void => filter.write(chunk);
  const source = createExecSource(spec, target.endpoint, { ...host, onHelperStderr }, { execTimeout: timeout });
  onProgress({ message: `waiting for the exec plugin ${printable(programName(spec.command), 40)}`, mayPrompt });
  const result = await attempt(() => source(options.signal ?? new AbortController().signal)).finally(() =>
    filter.close(),
  );
  if (!(result instanceof KubecredError)) return result;
  const { code, message, fix, origin, details } = result;
  const stderr = details.stderr
    ?.split('\n')
    .map((line) => maskForReport(line))
    .join('\n');
  return new KubecredError(code, message, {
    fix,
    origin,
    evidence: result.evidence.map((line) => maskForReport(line)),
    details: { ...details, stderr },
  });
}

/** Runs a plugin once for all the contexts that share it, and never beside another that might ask for a login. */
export function runPluginOnce(spec: ExecSpec, state: CheckState): Promise<Credential | KubecredError> {
  const { host, target, logins, serialize } = state;
  // A name alone is not enough: the source of a gateway may use it for someone else.
  const { clusterConfig, ...stanza } = spec;
  const key = keyOf(target.user, stanza, spec.provideClusterInfo && [target.endpoint, clusterConfig]);
  const { prompts } = adviceFor(spec, host) ?? {};
  const isQuiet = prompts === 'never' || (prompts === 'terminal' && !host.interactive);
  const login =
    logins.get(key) ?? (isQuiet ? runPlugin(spec, state, false) : serialize(() => runPlugin(spec, state, true)));
  logins.set(key, login);
  return login;
}
