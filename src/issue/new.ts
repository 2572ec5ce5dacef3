import { usageError } from '../core/error.js';
import { createHost, type Host, pathsOf, resolveFromCwd } from '../core/host.js';
import { Secret } from '../core/secret.js';
import { parseServer } from '../kubeconfig/resolve-endpoint.js';
import { isLocal, parseHttpsServer } from '../kube/advertise.js';
import { type LegacyAuth, loadAuthFile } from './auth-file.js';
import { type OutputKubeconfig, planKubeconfig, resolveDestination, saveKubeconfig } from './destination.js';
import { formatLogin, type Login } from './login.js';
import { combine, inlineToken, loadCa, loadCertificate, loadToken, type Material, parseToken } from './material.js';
import { checkName, deriveName } from '../kube/names.js';
import { checkIssueOptions, type NewKubeconfigOptions, type WrittenKubeconfig } from './options.js';

/** A user's `exec` field. */
type ExecStanza = Readonly<Record<string, unknown>>;

const NOTHING: Material = { fields: {}, warnings: [] };
const SECRET_FIELDS = ['token', 'password', 'client-key-data'];

function warning(text: string): Material {
  return { fields: {}, warnings: [text] };
}

function absolute(path: string | undefined, host: Host): string | undefined {
  // An absolute path stays as written: its ".." may follow a symbolic link.
  return !path || pathsOf(host).isAbsolute(path) ? path || undefined : resolveFromCwd(host, path);
}

function checkNewOptions(options: NewKubeconfigOptions): void {
  checkIssueOptions(options);
  const {
    server,
    kubeconfig,
    merge,
    out,
    certificateAuthority,
    insecureSkipTlsVerify,
    as,
    asUid,
    asGroups = [],
  } = options;
  if (!server) throw usageError('a kubeconfig needs the address of its server', 'Add --server https://HOST:6443.');
  if (kubeconfig && !merge && !out) throw usageError('new reads no kubeconfig', 'Name the file to write with --out.');
  if (certificateAuthority && insecureSkipTlsVerify) {
    throw usageError('--certificate-authority and --insecure-skip-tls-verify exclude each other', 'Keep the CA.');
  }
  if (!as && (asUid || asGroups.length > 0)) throw usageError('--as-group and --as-uid need a user', 'Add --as USER.');
  for (const key of ['context', 'cluster', 'user'] as const) if (options[key]) checkName('text', key, options[key]);
  for (const name of [as || [], asGroups].flat()) checkName('text', 'user or group', name);
  if (options.namespace) checkName('label', 'namespace', options.namespace);
}

/** Plain http is right only for a proxy that logs in by itself, such as `kubectl proxy`. */
function parseNewServer({ server }: NewKubeconfigOptions, usesTls: boolean): string {
  const plain = !usesTls && /^http:\/\/[^@]+$/i.test(server);
  return plain ? parseServer(server, undefined).server : parseHttpsServer(server, '--server');
}

function legacyLogin({ BearerToken, User, Password }: LegacyAuth, file: string, host: Host): Material {
  if (BearerToken) {
    const dropped =
      User || Password ? warning('User and Password were left out: a kubeconfig takes them or a token.') : NOTHING;
    return combine(inlineToken(parseToken(BearerToken, { file }), host), dropped);
  }
  if (!User) return Password ? warning('The Password was left out, since it has no User.') : NOTHING;
  const warnings = ['API servers take no password since Kubernetes 1.19. Only a proxy in front of one can accept it.'];
  return { fields: { username: User, password: Password }, warnings };
}

async function loadLogin(
  options: NewKubeconfigOptions,
  host: Host,
  exec?: ExecStanza,
): Promise<{ login: Login; warnings: string[] }> {
  // A context with a stanza holds no secret, and is meant to be handed to others as one file.
  const reading = { embed: options.embed ?? Boolean(exec), host };
  const authFile = absolute(options.fromAuthFile, host);
  const legacy = options.fromAuthFile ? await loadAuthFile(options.fromAuthFile, host) : undefined;
  const caFile = absolute(options.certificateAuthority || (options.insecureSkipTlsVerify ? '' : legacy?.CAFile), host);
  const certFile = absolute(options.clientCertificate || legacy?.CertFile, host);
  const keyFile = absolute(options.clientKey || legacy?.KeyFile, host);
  const tokenFile = absolute(options.tokenFile, host);
  if (Boolean(certFile) !== Boolean(keyFile)) {
    throw usageError(
      'a client certificate and its key go together',
      'Pass --client-certificate and --client-key. One file may hold both.',
    );
  }
  if (exec && (certFile ?? tokenFile ?? legacy)) {
    throw usageError('single sign-on excludes a token or a certificate', 'Remove the flags of one of the two.');
  }
  const server = parseNewServer(options, Boolean(caFile ?? certFile ?? tokenFile ?? legacy ?? exec));
  const insecure = !caFile && (options.insecureSkipTlsVerify || legacy?.Insecure);
  const trust = caFile ? await loadCa(caFile, reading) : NOTHING;
  const inherited = (): Material => (legacy && authFile ? legacyLogin(legacy, authFile, host) : NOTHING);
  const user = combine(
    certFile && keyFile ? await loadCertificate(certFile, keyFile, reading) : NOTHING,
    tokenFile ? await loadToken(tokenFile, reading) : inherited(),
  );
  const login = {
    name: options.context || new URL(server).host,
    clusterName: options.cluster || undefined,
    userName: options.user || undefined,
    namespace: options.namespace || undefined,
    // No server says whose login this is, so it is identified by the files that it was made from.
    subject: exec ? 'get-token' : deriveName(['new'], [authFile ?? '', certFile ?? '', tokenFile ?? '']),
    cluster: {
      server,
      ...trust.fields,
      'tls-server-name': options.tlsServerName || undefined,
      'insecure-skip-tls-verify': insecure || undefined,
    },
    user: {
      ...user.fields,
      exec,
      as: options.as || undefined,
      'as-uid': options.asUid || undefined,
      'as-groups': options.asGroups,
    },
  };
  const warnings = [
    isLocal(server) && `${server} is a loopback address, which works on this machine only.`,
    insecure && 'The server is not verified, so whoever answers at its address gets the credential.',
    caFile && legacy?.Insecure && 'Insecure was left out: a kubeconfig takes it or a CA.',
    !caFile &&
      !insecure &&
      /^https/i.test(server) &&
      "With no CA, the server's certificate must be signed by one of the system's roots.",
    !exec &&
      Object.keys(user.fields).length === 0 &&
      'There is no credential. Add --token-file, --client-certificate or --oidc-issuer-url. For a cloud, see "kubecred get-token --help".',
    ...[legacy, trust, user].flatMap((part) => part?.warnings ?? []),
  ];
  return { login, warnings: warnings.filter((text) => typeof text === 'string') };
}

/** Reads and checks everything, and writes nothing. */
export async function planNewKubeconfig(
  options: NewKubeconfigOptions,
  exec?: ExecStanza,
): Promise<{ login: Login; destination?: OutputKubeconfig; warnings: string[] }> {
  checkNewOptions(options);
  const host = createHost(options.host);
  const { login, warnings } = await loadLogin(options, host, exec);
  const destination = await resolveDestination(options, host);
  const named = [login.cluster, login.user].flatMap((fields) => Object.values(fields));
  if (destination && named.includes(destination.file)) {
    throw usageError('the kubeconfig would replace a file that it names', 'Give --out a path of its own.');
  }
  if (destination) await planKubeconfig(destination, login);
  return { login, destination, warnings };
}

export async function newKubeconfig(
  options: NewKubeconfigOptions,
  exec?: ExecStanza,
): Promise<WrittenKubeconfig & { kubeconfig: Secret }> {
  const { login, destination, warnings } = await planNewKubeconfig(options, exec);
  const result = { context: login.name, file: destination?.file, warnings };
  if (!options.dryRun) return { ...result, kubeconfig: await saveKubeconfig(destination, login, options.signal) };
  const masked = Object.entries(login.user).map(([key, value]) => [
    key,
    SECRET_FIELDS.includes(key) ? '[secret]' : value,
  ]);
  return { ...result, kubeconfig: new Secret(formatLogin({ ...login, user: Object.fromEntries(masked) })) };
}
