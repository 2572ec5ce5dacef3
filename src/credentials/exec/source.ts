import { stripVTControlCharacters } from 'node:util';
import { formatDuration, formatMoment } from '../../core/duration.js';
import { amend, KubecredError, systemCode } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { redact } from '../../core/redact.js';
import { printable, quote } from '../../core/text.js';
import { readPem } from '../../kubeconfig/named-files.js';
import type { Endpoint, ExecSpec } from '../../kubeconfig/target.js';
import { toBase64 } from '../../kubeconfig/write.js';
import type { Credential, CredentialSource } from '../credential.js';
import type { MethodOptions } from '../method.js';
import { secretArguments, secretValues, stanzaEnv } from './call.js';
import { locatePlugin, notExecutableError, planLaunch } from './launch.js';
import { parseExecOutput } from './output.js';
import { DEFAULT_TIMEOUT_MS, type ProcessResult, runProcess } from './process.js';
import { explainPluginFailure } from './failure.js';
import { adviceFor } from './known-plugins.js';
import { checkPluginPolicy } from './policy.js';
import { createStderrRelay } from './stderr.js';

async function execInfo(spec: ExecSpec, endpoint: Endpoint, interactive: boolean): Promise<string> {
  const { certificateAuthority } = endpoint;
  const cluster = spec.provideClusterInfo && {
    server: endpoint.server,
    'tls-server-name': endpoint.tlsServerName,
    'insecure-skip-tls-verify': endpoint.insecure || undefined,
    'certificate-authority-data': certificateAuthority && toBase64(await readPem('ca', certificateAuthority)),
    'proxy-url': endpoint.proxyUrl?.reveal(),
    'disable-compression': endpoint.disableCompression || undefined,
    config: spec.clusterConfig ? JSON.parse(spec.clusterConfig.reveal()) : null,
  };
  const { apiVersion } = spec;
  return JSON.stringify({ kind: 'ExecCredential', apiVersion, spec: { cluster: cluster || undefined, interactive } });
}

/** The values given to a plugin that it may repeat in an error message. */
export function secretsOf(spec: ExecSpec, host: Pick<Host, 'env'>): string[] {
  const args = spec.args.map((arg) => arg.reveal());
  const own = spec.env.map(({ name, value }) => [name, value.reveal()]);
  return [...secretArguments(args), ...secretValues([...Object.entries(host.env), ...own])];
}

function lastLines({ stderr, stdout }: ProcessResult, spec: ExecSpec, host: Host): string[] {
  const printedToken = /"token"\s*:\s*"([^"]+)/.exec(stdout.toString())?.[1] ?? stdout.toString().trim();
  const masked = redact(stripVTControlCharacters(stderr), [...secretsOf(spec, host), printedToken]);
  const lines = masked.split(/\r?\n/).filter((line) => line.trim());
  return lines.slice(-12).map((line) => printable(line.trim(), 400));
}

function readResult(result: ProcessResult, spec: ExecSpec, host: Host, timeout: number): Credential {
  const plugin = `the exec plugin ${quote(spec.command)}`;
  const { origin } = spec;
  if (result.end === 'timeout') {
    const unattended =
      !host.interactive &&
      /enter the code|open the page|visit/i.test(result.stderr) &&
      adviceFor(spec, host)?.unattended;
    throw new KubecredError('exec-timeout', `${plugin} ran past its time limit of ${formatDuration(timeout)}`, {
      origin,
      fix:
        unattended || 'Run it by hand to see what it waits for. To allow more time, set --exec-timeout or execTimeout.',
    });
  }
  if (result.end === 'too-large') {
    throw new KubecredError('exec-output-too-large', `${plugin} printed more than the limit of 1 MiB`, {
      origin,
      fix: 'Check its command and args: a credential takes a few kilobytes.',
    });
  }
  if (result.code === 0) return parseExecOutput(result.stdout, spec);
  const how = result.signal ? `was ended by ${result.signal}` : `failed with exit code ${result.code}`;
  const { cause, fix } = explainPluginFailure(lastLines(result, spec, host).join('\n'), spec, host);
  const because = cause ? `${cause.replace(/^./, (first) => first.toUpperCase())}. ` : '';
  throw new KubecredError('exec-failed', `${plugin} ${how}`, { origin, fix: because + fix });
}

/** Runs a kubeconfig's plugin as kubectl does, within limits on time and output. */
export function createExecSource(
  spec: ExecSpec,
  endpoint: Endpoint,
  host: Host,
  { execTimeout: timeout = DEFAULT_TIMEOUT_MS, pluginPolicy }: MethodOptions = {},
): CredentialSource {
  return async (signal, { background = false, unref } = {}) => {
    await checkPluginPolicy(spec.command, host, pluginPolicy?.());
    const interactive = spec.interactiveMode !== 'Never' && !background && host.interactive;
    const file = locatePlugin(spec, host);
    if (spec.interactiveMode === 'Always' && !interactive) {
      throw new KubecredError('exec-needs-terminal', `the exec plugin ${quote(spec.command)} needs a terminal`, {
        origin: spec.origin,
        evidence: ['Its interactiveMode is Always, and standard input is not a terminal'],
        fix: 'Run this from a terminal. If the plugin can do without one, write:\n  interactiveMode: IfAvailable',
      });
    }
    const env = { ...stanzaEnv(spec, host), KUBERNETES_EXEC_INFO: await execInfo(spec, endpoint, interactive) };
    const args = spec.args.map((arg) => arg.reveal());
    const launch = await planLaunch(file, spec.command, args, host);
    signal.throwIfAborted();
    host.onEvent?.({ step: 'credential', message: `running ${printable(file)}` });
    const relay = createStderrRelay(spec.command, host);
    const options = { host, env, interactive, background, unref, timeout, signal, onStderr: relay.write };
    // Node's error lists the arguments, so only its code is used.
    const result = await runProcess(launch, options).catch((error: unknown) => {
      const code = systemCode(error);
      throw code === 'ENOENT'
        ? notExecutableError(spec, 'its interpreter is missing', 'Check its #! line, and that it has Unix line ends.')
        : notExecutableError(
            spec,
            `the system said ${code}`,
            'Check that it is built for this system, and may run here.',
          );
    });
    relay.end();
    signal.throwIfAborted();
    try {
      const credential = readResult(result, spec, host, timeout);
      const expiry = credential.expiresAt ? formatMoment(credential.expiresAt, host.clock.now()) : 'at no stated time';
      host.onEvent?.({ step: 'credential', message: `got a credential that expires ${expiry}` });
      return credential;
    } catch (error) {
      if (!(error instanceof KubecredError)) throw error;
      const said = lastLines(result, spec, host);
      const ending = result.end === 'exit' && {
        exitCode: result.code ?? undefined,
        signal: result.signal ?? undefined,
      };
      const details = { command: spec.command, ...ending, stderr: said.join('\n') };
      throw amend(error, { evidence: said.map((line) => `It said: ${line}`), details });
    }
  };
}
