// The flags of `get-token` for single sign-on. They are read here, once, and all other code takes OidcSettings.
import { KubecredError, usageError } from '../../core/error.js';
import { Secret } from '../../core/secret.js';
import { quote } from '../../core/text.js';
import type { PemSource } from '../../kubeconfig/target.js';
import { type Flags, parseFlags } from '../plugin-flags.js';
import {
  type BrowserSettings,
  type ClientSettings,
  GRANT_TYPES,
  type GrantType,
  type CallbackAddress,
  type OidcSettings,
} from './settings.js';

/** Those of int128/kubelogin, and a few more. */
export const OIDC_FLAGS = {
  'oidc-issuer-url': ['url', 'the issuer, exactly as the API server has it'],
  'oidc-client-id': ['id', 'the client that is registered at the issuer'],
  'oidc-client-secret-file': ['file', "a file that holds the client's secret"],
  'oidc-client-secret': ['secret'],
  'oidc-extra-scope': ['scope', 'a scope beside openid, such as email or groups (repeatable)'],
  'oidc-offline-access': ['', 'ask for the scope offline_access, if the issuer has it'],
  'oidc-use-access-token': ['', 'send the access token to the cluster, and not the ID token'],
  'oidc-redirect-url': ['url', 'the redirect URL (default: http://localhost:PORT)'],
  'oidc-redirect-url-hostname': ['name'],
  'oidc-auth-request-extra-params': ['key=value', 'a further parameter of the login request (repeatable)'],
  'oidc-request-header': ['key=value', 'a header for every request to the issuer (repeatable)'],
  'oidc-pkce-method': ['method', 'auto, S256 or no'],
  'oidc-use-pkce': [''],
  'grant-type': ['type', GRANT_TYPES.join(', ')],
  'job-token-env': ['name', "the variable that holds a CI job's token"],
  'job-token-file': ['file', "the file that holds a CI job's token"],
  'job-token-audience': ['audience', 'the audience to ask GitHub Actions for (default: the client id)'],
  'certificate-authority': ['file', "the issuer's CA (repeatable)"],
  'certificate-authority-data': ['base64', "the issuer's CA (repeatable)"],
  'insecure-skip-tls-verify': ['', 'do not verify the issuer'],
  'listen-address': ['address', 'where to wait for the browser (default: 127.0.0.1:8000,127.0.0.1:18000)'],
  'local-server-cert': ['file', 'a certificate, for a redirect URL with https'],
  'local-server-key': ['file', 'its key'],
  'skip-open-browser': ['', 'only print the address of the login page'],
  'browser-command': ['command', 'the browser (default: $BROWSER)'],
  'open-url-after-authentication': ['url', 'where to send the browser after the login'],
  'authentication-timeout-sec': ['seconds', 'how long to wait for the login (default: 180)'],
  username: ['name', 'the user of the password grant'],
  password: ['password'],
  'force-refresh': ['', 'refresh the token although it is valid'],
  'token-cache-dir': ['dir', 'where to store the login'],
  'token-cache-storage': ['storage', 'disk or none'],
  v: ['level'],
  // Node allows renegotiation anyway, and the rest configure kubelogin's log.
  'tls-renegotiation-once': [''],
  'tls-renegotiation-freely': [''],
  add_dir_header: [''],
  alsologtostderr: [''],
  logtostderr: [''],
  one_output: [''],
  skip_headers: [''],
  skip_log_headers: [''],
  log_backtrace_at: ['place'],
  log_dir: ['dir'],
  log_file: ['file'],
  log_file_max_size: ['size'],
  stderrthreshold: ['severity'],
  vmodule: ['levels'],
} as const;

const ALIASES = {
  '-v': 'v',
  '--oidc-issuer-ca': 'certificate-authority',
  '--oidc-redirect-url-authcode-keyboard': 'oidc-redirect-url',
} as const;

type OidcFlags = Flags<keyof typeof OIDC_FLAGS>;

// Clients that were registered for kubelogin have these two.
const DEFAULT_ADDRESSES = ['127.0.0.1:8000', '127.0.0.1:18000'];

function choice<Value extends string>(
  flags: OidcFlags,
  name: keyof typeof OIDC_FLAGS,
  values: readonly Value[],
): Value | undefined {
  const given = flags.text(name);
  const value = values.find((each) => each === given);
  if (given && !value) throw usageError(`--${name} cannot be ${quote(given)}`, `Use one of: ${values.join(', ')}.`);
  return value;
}

function pairs(flags: OidcFlags, name: keyof typeof OIDC_FLAGS): Record<string, string> {
  // As in pflag, a value with one "=" may hold commas.
  const items = flags.all(name).flatMap((value) => (value.split('=').length > 2 ? value.split(',') : [value]));
  return Object.fromEntries(
    items.map((item) => {
      const [, key, value = ''] = /^([^=]+)=(.*)$/.exec(item) ?? [];
      if (!key) throw usageError(`--${name} is not of the form key=value`, `Write it like --${name}=key=value.`);
      return [key, value];
    }),
  );
}

function checkIssuer(issuer: string): void {
  const url = URL.parse(issuer);
  if (url?.protocol === 'http:') {
    throw new KubecredError('oidc-issuer-insecure', `the issuer ${url.origin} uses plain http`, {
      fix: 'Use its https URL. Over http anyone on the way can read the login, and the API server accepts no such issuer.',
    });
  }
  if (url?.protocol !== 'https:' || url.username || /[\s?#]/.test(issuer)) {
    const fix = 'Write it like https://login.example.com/realms/staff, with no user, query or space.';
    throw usageError('--oidc-issuer-url is not an https URL', fix);
  }
}

function chooseGrant(flags: OidcFlags): GrantType {
  const grant = choice(flags, 'grant-type', GRANT_TYPES) ?? 'auto';
  if (grant !== 'auto') return grant;
  if (flags.text('job-token-env') ?? flags.text('job-token-file')) return 'job-token';
  return flags.text('username') ? 'password' : 'auto';
}

function parseHeaders(flags: OidcFlags): Record<string, string> {
  const headers = pairs(flags, 'oidc-request-header');
  // RFC 9110, sections 5.1 and 5.5.
  const isValid = ([name, value]: [string, string]): boolean =>
    /^[\w!#$%&'*+.^`|~-]+$/.test(name) && /^[\t -~\x80-\xff]*$/.test(value);
  if (Object.entries(headers).every(isValid)) return headers;
  throw usageError('--oidc-request-header is not a valid header', 'Write it like --oidc-request-header=Name=value.');
}

function secretOf(flags: OidcFlags, name: keyof typeof OIDC_FLAGS): Secret | undefined {
  const value = flags.text(name);
  return value ? new Secret(value) : undefined;
}

function parseClient(flags: OidcFlags, grant: GrantType): ClientSettings {
  const [issuer = '', clientId = ''] = [flags.text('oidc-issuer-url'), flags.text('oidc-client-id')];
  if (grant !== 'job-token' && !(issuer && clientId)) {
    const fix = "Pass --oidc-issuer-url and --oidc-client-id. The cluster's administrator knows both.";
    throw usageError(`--oidc-${issuer ? 'client-id' : 'issuer-url'} is missing`, fix);
  }
  if (issuer) checkIssuer(issuer);
  const inline = (data: string): PemSource => ({ data: new Secret(Buffer.from(data, 'base64').toString()) });
  return {
    issuer,
    clientId,
    clientSecret: secretOf(flags, 'oidc-client-secret'),
    clientSecretFile: flags.text('oidc-client-secret-file'),
    certificateAuthorities: [
      ...flags.all('certificate-authority').map((file) => ({ file })),
      ...flags.all('certificate-authority-data').map(inline),
    ],
    insecure: flags.isOn('insecure-skip-tls-verify'),
    headers: parseHeaders(flags),
  };
}

function parseAddress(address: string): CallbackAddress {
  const [, host, port] = /^\[?(.*?)\]?:(\d{1,5})$/.exec(address) ?? [];
  if (port && Number(port) <= 65_535) return { host: host || '127.0.0.1', port: Number(port) };
  throw usageError(`${quote(address)} is not an address to listen on`, 'Write it like 127.0.0.1:8000.');
}

function parseBrowser(flags: OidcFlags): BrowserSettings {
  const [given, redirectUrl] = [flags.list('listen-address'), flags.text('oidc-redirect-url')];
  const redirectPort = /^https?:\/\/(?:localhost|127\.0\.0\.1):(\d+)/.exec(redirectUrl ?? '')?.[1];
  const usual = redirectPort ? [`127.0.0.1:${redirectPort}`] : DEFAULT_ADDRESSES;
  const certFile = flags.text('local-server-cert');
  return {
    opens: !flags.isOn('skip-open-browser'),
    command: flags.text('browser-command'),
    addresses: (given.length > 0 ? given : usual).map(parseAddress),
    redirectUrl,
    redirectHost: flags.text('oidc-redirect-url-hostname') ?? 'localhost',
    tls: certFile ? { certFile, keyFile: flags.text('local-server-key') ?? certFile } : undefined,
    finalUrl: URL.parse(flags.text('open-url-after-authentication') ?? '')?.href,
  };
}

function parseTimeout(flags: OidcFlags): number | undefined {
  const seconds = flags.text('authentication-timeout-sec');
  if (!seconds) return undefined;
  if (/^[1-9]\d{0,5}$/.test(seconds)) return Number(seconds) * 1000;
  throw usageError('--authentication-timeout-sec is not a number of seconds', 'Write it like 180.');
}

/** Reads the arguments that follow `get-token`. */
export function parseOidcArgs(args: readonly string[]): OidcSettings {
  // kubelogin's -v takes a level, and kubecred's does not.
  const levelled = args.map((arg, index) =>
    arg === '--verbose' || (arg === '-v' && !/^\d+$/.test(args[index + 1] ?? '')) ? '-v1' : arg,
  );
  const flags = parseFlags(levelled, OIDC_FLAGS, ALIASES);
  if (flags.words.length > 0) throw usageError('get-token takes only flags', 'Write each like --oidc-client-id=ID.');
  const grant = chooseGrant(flags);
  if (flags.text('token-cache-storage') === 'keyring') {
    const fix = 'Remove --token-cache-storage to keep the login in a private file, or set it to none.';
    throw usageError('kubecred cannot store a login in the keyring', fix);
  }
  const scopes = flags.list('oidc-extra-scope').flatMap((scope) => scope.split(' ').filter(Boolean));
  return {
    ...parseClient(flags, grant),
    grant,
    scopes: [...new Set(scopes)],
    offlineAccess: flags.isOn('oidc-offline-access'),
    parameters: pairs(flags, 'oidc-auth-request-extra-params'),
    usesAccessToken: flags.isOn('oidc-use-access-token'),
    usesPkce: choice(flags, 'oidc-pkce-method', ['auto', 'S256', 'no']) !== 'no',
    browser: parseBrowser(flags),
    username: flags.text('username'),
    password: secretOf(flags, 'password'),
    jobToken: {
      variable: flags.text('job-token-env'),
      file: flags.text('job-token-file'),
      audience: flags.text('job-token-audience'),
    },
    timeout: parseTimeout(flags),
    isStored: choice(flags, 'token-cache-storage', ['disk', 'none']) !== 'none',
    storeFolder: flags.text('token-cache-dir'),
    forcesRefresh: flags.isOn('force-refresh'),
    verbose: flags.text('v') !== undefined,
  };
}

/** The arguments after `get-token`, which can follow `oidc-login` as in a stanza that was written for kubelogin. */
export function argsOfGetToken(args: readonly string[]): readonly string[] | undefined {
  const start = args[0] === 'oidc-login' ? 1 : 0;
  return args[start] === 'get-token' ? args.slice(start + 1) : undefined;
}
