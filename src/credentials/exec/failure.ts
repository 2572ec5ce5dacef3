// Why an exec plugin failed, from its own words. Its name chooses only the commands of a fix, never the cause.
import type { Host } from '../../core/host.js';
import { maskForReport } from '../../core/redact.js';
import { unsetVariables } from '../../core/shell-command.js';
import { printable, quote } from '../../core/text.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { awsProfile, type Call, callOf, inheritedAwsKeys, withFlag } from './call.js';
import { findCommand } from './find-command.js';
import { adviceFor, type PluginAdvice } from './known-plugins.js';

export interface PluginFailure {
  /** Follows "the exec plugin failed:". Absent if its words name no known cause. */
  readonly cause?: string;
  readonly fix: string;
  /** The fix is the plugin's own, so it is no guess although no cause is known. */
  readonly isOwnAdvice?: boolean;
  /** Another profile might not have this fault. */
  readonly isAboutAccount?: boolean;
  /** After the fix, it no longer runs its second program. */
  readonly needsNoHelper?: boolean;
  /** The arguments that the fix gives the plugin, if they leave its account as it is. */
  readonly args?: readonly string[];
}

interface Evidence extends Call {
  /** Its stderr, on one line. */
  readonly said: string;
  readonly plugin?: PluginAdvice;
  readonly logIn: string;
  /** Where its program was found. */
  readonly file?: string;
}

type Row = readonly [sign: RegExp, explain: (evidence: Evidence, match: RegExpExecArray) => PluginFailure | undefined];

export const USAGE_ERROR =
  /unknown (?:shorthand )?(?:flag|command|option|argument)|invalid choice|unrecognized (?:argument|option)|not defined: -|arguments are required|required flag/i;
const LOGIN_ENDED =
  /expired|reauth|re-auth|invalid_grant|not logged in|(?:log|sign) ?in again|(?:login|authentication) (?:is )?(?:required|needed)|revoked|Error loading SSO Token|Unable to authenticate you|\b401\b|unauthorized|InvalidClientTokenId|security token .{0,40}invalid/i;
const NO_LOGIN =
  /Unable to locate credentials|NoCredentialProviders|no EC2 IMDS role|(?:have an|no) active account|find default credentials|access token is required|(?:could not find|no) config file|\b(?:az|azd auth) login\b/i;
const OWN_ADVICE =
  /\b(?:please (?:re-?)?(?:run|use|try|execute)|you (?:can|need to|must|should) (?:run|use)|(?:run|use|try)(?: running)?:? ['"`$])(?:(?!\. [A-Z]).){3,240}/i;

export function busyPortFix(port: string, { host, flag, command }: Call): string {
  const find =
    host.platform === 'win32' ? command('netstat', '-abno') : command('lsof', '-nP', `-iTCP:${port}`, '-sTCP:LISTEN');
  const other = flag('--oidc-issuer-url')
    ? '\nOr choose another port with --listen-address in exec.args, if the issuer allows that redirect address.'
    : '';
  return `Find the program that holds the port, such as an earlier login that still waits, and stop it:\n${find}${other}`;
}

export function deviceCodeFix({ flag, program }: Call): string | undefined {
  const flagToAdd = flag('--oidc-issuer-url')
    ? '--grant-type=device-code'
    : program === 'kubelogin' && '--login=devicecode';
  return flagToAdd ? `Log in with a code that you enter on another machine: put ${flagToAdd} in exec.args.` : undefined;
}

function missingProfile(call: Evidence, [, ...names]: RegExpExecArray): PluginFailure {
  const name = names.find(Boolean) ?? '';
  const cause = `the profile ${quote(name)} does not exist`;
  const variable = ['AWS_PROFILE', 'AWS_DEFAULT_PROFILE', 'OCI_CLI_PROFILE'].find((key) => call.variable(key) === name);
  const list = call.program.startsWith('aws')
    ? ' The command "aws configure list-profiles" lists those that exist.'
    : '';
  if (call.flag('--profile') === name)
    return { cause, fix: `Correct --profile in exec.args, or create that profile.${list}` };
  if (!variable) return { cause, fix: `Create that profile, or correct the setting that names it.${list}` };
  if (!call.inherits(variable))
    return { cause, fix: `Correct ${variable} in exec.env, or create that profile.${list}` };
  return {
    cause,
    fix: `${variable} in this shell names it.${list} Set it to another profile, or use the default one:\n  ${unsetVariables(call.host, variable)}`,
  };
}

function refusedKeys(call: Evidence): PluginFailure | undefined {
  const keys = inheritedAwsKeys(call);
  if (keys.length === 0) return undefined;
  return {
    cause: 'the AWS keys in this shell are expired, incomplete or not valid',
    fix: `They override every profile, so logging in again does not help. Replace them, or remove them:\n  ${unsetVariables(call.host, ...keys)}`,
  };
}

function untrustedIssuer({ program, flag }: Evidence): PluginFailure {
  const setting = flag('--oidc-issuer-url')
    ? `${program === 'kubecred' ? '--oidc-issuer-ca' : '--certificate-authority'} in exec.args`
    : program.startsWith('aws')
      ? 'AWS_CA_BUNDLE'
      : 'SSL_CERT_FILE, or REQUESTS_CA_BUNDLE for a plugin that runs Python,';
  return {
    cause: 'it does not trust the certificate of its login service',
    fix: `The cluster's CA is not used for that. Set ${setting} to a file with the CA of that service, or of the proxy that inspects TLS.`,
  };
}

function ownAdvice({ said, plugin, logIn }: Evidence, [advice]: RegExpExecArray): PluginFailure {
  const theirs = `Follow the plugin's own advice. It says: "${printable(maskForReport(advice.trim()), 260)}"`;
  const isAboutLogin = plugin && /\b(?:login|auth init|authenticate)\b/.test(advice) && !/--\s*scope/.test(advice);
  if (!isAboutLogin) return { fix: theirs, isOwnAdvice: true };
  return { cause: LOGIN_ENDED.test(said) ? 'its login has expired or was revoked' : 'it is not logged in', fix: logIn };
}

function noLogin(call: Evidence): PluginFailure {
  const cause = 'it is not logged in';
  if (/find default credentials/.test(call.said)) {
    return {
      cause,
      fix: 'Set GOOGLE_APPLICATION_CREDENTIALS, or create the default credentials:\n  gcloud auth application-default login',
    };
  }
  if (!call.program.startsWith('aws')) return { cause, fix: call.logIn };
  const setUp = call.command('aws', 'configure', withFlag('--profile', awsProfile(call)));
  return {
    cause,
    isAboutAccount: true,
    fix: `Name a profile that has credentials in AWS_PROFILE, or set one up (for SSO, with aws configure sso):\n${setUp}`,
  };
}

/** AWS refuses a role that tries to assume itself, and says who asked for which. */
function ownRole({ said, args }: Evidence): PluginFailure | undefined {
  const caller = /arn:[\w-]+:sts::(\d+):assumed-role\/([\w+=,.@-]+)\//.exec(said);
  const at = args.findIndex((arg) => /^(?:--role(?:-arn)?|-r)(?:=|$)/.test(arg));
  const [flag = '', inline] = args[at]?.split(/=(.*)/s) ?? [];
  const role = /^arn:[\w-]+:iam::(\d+):role\/(?:.*\/)?(.+)$/.exec(inline ?? args[at + 1] ?? '');
  if (at < 0 || !caller || !role || caller[1] !== role[1] || caller[2] !== role[2]) return undefined;
  return {
    cause: `you already are the role ${quote(role[2] ?? '')}, which cannot assume itself`,
    fix: `Remove ${flag} and its value from exec.args.`,
    args: args.toSpliced(at, inline === undefined ? 2 : 1),
  };
}

const DEFAULT_CREDENTIALS = '--use_application_default_credentials';

function ignoredKeyFile({ program, args, variable }: Evidence): PluginFailure | undefined {
  const isIgnored = program === 'gke-gcloud-auth-plugin' && !args.includes(DEFAULT_CREDENTIALS);
  if (!isIgnored || !variable('GOOGLE_APPLICATION_CREDENTIALS')) return undefined;
  return {
    cause: 'it asks gcloud for its login, and so ignores GOOGLE_APPLICATION_CREDENTIALS',
    fix: `To use the file in that variable, add this to exec.args:\n  - ${DEFAULT_CREDENTIALS}`,
    needsNoHelper: true,
  };
}

/** A strict snap has a PATH and a home folder of its own. */
function confinedPlugin({ file, program }: Evidence): PluginFailure | undefined {
  if (!file || !/(?:^|\/)(?:snap|flatpak\/exports)\/bin\/[^/]+$/.test(file)) return undefined;
  const kind = file.includes('flatpak') ? 'Flatpak' : 'snap';
  return {
    cause: `it is a ${kind}, which sees neither the programs nor the hidden files of this machine`,
    fix: `Install ${printable(program)} in another way, and remove the ${kind} or write the new path in exec.command.`,
  };
}

/** In order. Plugins advise a new login after almost any failure, so every other cause comes before their advice. */
const ROWS: readonly Row[] = [
  [/not found (?:on|in) \$?path|command not found|permission denied/i, confinedPlugin],
  [/not authorized to perform:? sts:AssumeRole/, ownRole],
  [/(?:have an|no) active account|"gcloud": executable file not found/, ignoredKeyFile],
  [
    /config profile \((.+?)\) could not be found|shared config profile, ([^\s,]+)|[Pp]rofile ['"](.+?)['"] (?:not found|does not exist)/,
    missingProfile,
  ],
  [
    /address already in use|EADDRINUSE|one usage of each socket address/i,
    (call) => {
      const port = /(?:\d\.\d+|localhost|\]|\s):(\d{2,5})\b|\bport (\d+)|', (\d{2,5})\)/
        .exec(call.said)
        ?.slice(1)
        .find(Boolean);
      return { cause: `its callback port${port ? ` ${port}` : ''} is in use`, fix: busyPortFix(port ?? 'PORT', call) };
    },
  ],
  [/x509: |CERTIFICATE_VERIFY_FAILED|SSL validation failed|self.signed certificate/, untrustedIssuer],
  [
    /no such host|Could not connect to the endpoint|Unable to find the server|connection refused|i\/o timeout|Connect timeout|proxyconnect|connect to proxy|ProxyError|network is unreachable|name resolution|Name or service not known|Failed to establish a new connection/i,
    ({ variable, said }) =>
      // An SDK that finds no credentials ends by failing to reach the metadata service.
      NO_LOGIN.test(said) && /IMDS|169\.254\./.test(said)
        ? undefined
        : {
            cause: 'it cannot reach its login service',
            fix: `Check the network, the VPN and DNS for the address that it names.${(variable('HTTPS_PROXY') ?? variable('https_proxy')) ? ' It is given HTTPS_PROXY, so check that proxy too.' : ' If this network needs a proxy, set HTTPS_PROXY.'}`,
          },
  ],
  [
    /Signature (?:expired|not yet current)|RequestTimeTooSkewed|used before issued|clock skew|in a reasonable timeframe/i,
    () => ({
      cause: "this machine's clock is wrong",
      fix: 'Set the clock, and turn on its automatic synchronization.',
    }),
  ],
  [/ExpiredToken|InvalidClientTokenId|SignatureDoesNotMatch|Partial credentials found in env/, refusedKeys],
  [
    /AccessDenied.*AssumeRole|not authorized to perform:? sts:|could not get token: AccessDenied/,
    (call) => ({
      cause: 'your AWS identity is not allowed to assume the role',
      isAboutAccount: true,
      fix: `Use an identity that the role trusts, or have this one added to the role's trust policy. If that policy asks for MFA, use a profile with role_arn and mfa_serial in place of the flag. To see who you are:\n${call.command('aws', 'sts', 'get-caller-identity', withFlag('--profile', awsProfile(call)))}`,
    }),
  ],
  [
    /must specify a region|MissingRegion|Missing Region/,
    () => ({
      cause: 'no AWS region is set',
      fix: "Put --region with the cluster's region in exec.args, or set AWS_REGION.",
    }),
  ],
  [
    /AADSTS(?:7000215|7000222|50012|700016)\b|invalid_client|unauthorized_client/,
    () => ({
      cause: 'the issuer refuses its client ID or client secret',
      fix: 'Logging in again does not help. Get the current client ID and secret from whoever runs the issuer, and correct them in exec.args, exec.env or this shell.',
    }),
  ],
  [
    USAGE_ERROR,
    ({ plugin }) => ({
      cause: 'it does not understand its arguments',
      fix: `Correct exec.args, or update the plugin. ${plugin?.install ?? ''}`.trim(),
    }),
  ],
  [
    /(?:permission denied|read-only file system|operation not permitted)\b.{0,20}[/~]|[/~]\S+: (?:permission denied|read-only file system)/i,
    () => ({
      cause: 'it cannot use one of its files',
      fix: 'Make the file or folder that it names yours, and writable. Running the plugin once as root leaves such files behind, and so does a read-only mount.',
    }),
  ],
  [
    /Azure CLI not found on path|AzureCLICredential: executable not found/,
    () => ({
      cause: 'it runs "az", which is not on its PATH',
      fix: 'Install the Azure CLI, or add its folder to PATH.',
    }),
  ],
  [
    /([\w.-]+): (?:command )?not found(?= |$)|exec: "([\w.-]+)": executable file not found|env: ['\u2018]?([\w.-]+)['\u2019]?: No such file/,
    (call, [, ...names]) => {
      const name = names.find(Boolean) ?? '';
      const isBrowser = /open|browser/.test(name) || /open the browser/.test(call.said);
      // "error: not found" names no program.
      if (isBrowser || /^(?:error|fatal|\d+)$/i.test(name)) return undefined;
      return {
        cause: `it runs ${quote(name)}, which is not on PATH`,
        fix: `Install ${printable(name)}, or add its folder to PATH.`,
      };
    },
  ],
  [
    /(?:not|n't|failed to|unable to) (?:open|launch) (?:the |a |your )?(?:web )?browser/i,
    (call) => ({
      cause: 'it cannot open a browser',
      fix: deviceCodeFix(call) ?? 'Log in once on a machine with a browser, or set BROWSER.',
    }),
  ],
  [
    /gcloud crashed|Traceback \(most recent|ModuleNotFoundError|ImportError|(?:^| )panic: |bad interpreter|error while loading shared lib|GLIBC_[\d.]+' not found/,
    ({ plugin, said }) =>
      LOGIN_ENDED.test(said)
        ? undefined
        : {
            cause: 'it crashed',
            fix: `Logging in again does not help. Install another version of it, or of the program that it runs. ${plugin?.needs?.install ?? plugin?.install ?? ''}`.trim(),
          },
  ],
  [OWN_ADVICE, ownAdvice],
  [
    /\b((?:tenant|client|server|cluster|project|subscription)[ _-]?(?:id|name|secret)) (?:cannot be empty|is (?:required|empty|missing|not set)|must be (?:set|specified))/i,
    ({ plugin }, [, setting = '']) => ({
      cause: `it has no ${setting}`,
      fix: `Give it the ${setting} in exec.args or exec.env. If it is there, this version does not read it: try another. ${plugin?.install ?? ''}`.trim(),
    }),
  ],
  [NO_LOGIN, noLogin],
  [LOGIN_ENDED, ({ logIn }) => ({ cause: 'its login has expired or was revoked', fix: logIn })],
];

/** `stderr` has its secrets masked already. */
export function explainPluginFailure(
  stderr: string,
  spec: ExecSpec,
  host: Pick<Host, 'env' | 'platform' | 'cwd'>,
): PluginFailure {
  const file = findCommand(spec.command, host)?.file;
  const plugin = adviceFor(spec, host);
  const said = stderr.replace(/\s+/g, ' ').trim();
  const evidence = {
    ...callOf(spec, host),
    said,
    file,
    plugin,
    logIn: plugin?.logIn ?? 'Log in with that tool again.',
  };
  for (const [sign, explain] of ROWS) {
    const match = sign.exec(said);
    const failure = match && explain(evidence, match);
    if (failure) return failure;
  }
  const start = said
    ? 'Its message names no cause that kubecred knows, so start from that message.'
    : 'It printed no reason.';
  return { fix: `${start} To see more, run it by hand with the args and env of the kubeconfig.` };
}
