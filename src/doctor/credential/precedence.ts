import { listNames, quote } from '../../core/text.js';
import { programName } from '../../credentials/plugins.js';
import { isHttps } from '../../kubeconfig/resolve-endpoint.js';
import type { UserFields } from '../../kubeconfig/schema.js';
import { isEditable, kubectlConfig } from '../evidence/commands.js';
import { providerOf } from '../evidence/provider.js';
import { passesCredential } from '../options.js';
import { failure, type Result, warning } from '../result.js';
import type { CheckState } from '../check.js';
import { useHttps } from '../trial/candidates.js';
import { withTrial } from '../trial/trial.js';

const STATIC_FIELDS = ['tokenFile', 'token', 'username', 'client-certificate', 'client-certificate-data'] as const;

function holdsCredential(fields: UserFields): boolean {
  return Boolean(fields.exec || fields['auth-provider']) || STATIC_FIELDS.some((field) => fields[field]);
}

function hasLogin({ method, target: { auth } }: CheckState): boolean {
  return method.renewal === 'login' || Boolean(auth.token || auth.tokenFile || auth.basic || auth.certificate);
}

/** Over plain http nothing is sent, which suits kubectl proxy and nothing else. */
async function examinePlainHttp(state: CheckState): Promise<Result[]> {
  const { target, options } = state;
  const { cluster, user } = state.selection;
  const isConfigured = passesCredential(options) || (user && holdsCredential(user.fields));
  const hasScheme = /:\/\//.test(options.server || (cluster?.fields.server ?? ''));
  if (!isConfigured && (hasScheme || !target.unsentFiles?.certificateAuthority)) return [];
  const { fix, adjustment } = useHttps(state);
  const details = {
    origin: target.endpoint.origin,
    evidence: ['Over plain http kubectl sends no token or certificate, and runs no plugin'],
    fix,
  };
  const result = hasScheme
    ? failure('credential-withheld', 'no credential is sent, since the server address starts with http://', details)
    : failure(
        'server-scheme-missing',
        'no credential is sent, since a server address without https:// means http',
        details,
      );
  const otherwise = "Put the API server's own https address in server. This one speaks only plain http.";
  return [{ ...(await withTrial(result, adjustment, state, otherwise)), unlessAccepted: true }];
}

function examineHiddenLogin({ method, selection: { user }, options }: CheckState): Result[] {
  const { exec, 'auth-provider': provider } = user?.fields ?? {};
  const field = STATIC_FIELDS.find((name) => user?.fields[name]);
  // Whoever passes a credential as an option means it to win.
  if (!user || !field || !(exec || provider) || method.renewal === 'login' || passesCredential(options)) return [];
  const login = exec
    ? `the exec plugin ${quote(programName(exec.command).split(' ')[0] ?? '')} never runs`
    : 'the OIDC login is never used';
  const partners = field === 'username' ? ' and password' : field.startsWith('client-') ? ' and its key' : '';
  const result = warning('credential-hides-login', `${login}, since ${field} is set beside it`, {
    origin: user.originOf(field),
    evidence: [`What is sent is the static ${field}, which nothing renews`],
    fix: `To use the login, remove ${field}${partners} from the user ${quote(user.name)}. Otherwise remove ${exec ? 'exec' : 'auth-provider'}.`,
  });
  return [{ ...result, explains: ['identity'] }];
}

function adviseOnMissing(state: CheckState): string {
  const { context, user } = state.selection;
  if (!context && !user) return 'Pass --token-file, or --client-certificate and --client-key.';
  const usable = [...state.config.users.values()]
    .filter(({ fields }) => holdsCredential(fields))
    .map(({ name }) => name);
  const refresh = providerOf(state)?.refresh;
  const again = refresh
    ? `export it again with a credential:\n${refresh}`
    : 'export it again with a credential, from where it came. Or give the user a token, a client certificate or an exec plugin.';
  if (usable.length === 0) return `The kubeconfig holds no credential at all, so ${again}`;
  if (!context || !isEditable(state)) return `Choose a user that has a credential (${listNames(usable)}), or ${again}`;
  // Another cluster's credential must not be sent here, so no user is guessed among several.
  const taken = new Set(
    [...state.config.contexts.values()].flatMap(({ fields }) =>
      fields.cluster === context.fields.cluster ? [] : fields.user,
    ),
  );
  const free = usable.filter((name) => !taken.has(name));
  if (free.length === 0) return `The users that have a credential belong to other clusters, so ${again}`;
  const command = kubectlConfig(
    state,
    context.file,
    'set-context',
    context.name,
    `--user=${free.length === 1 ? free[0] : 'NAME'}`,
  );
  return `If ${listNames(free)} ${free.length === 1 ? 'is' : 'includes'} the user for this cluster, name it:\n${command}`;
}

/** Which credential is really sent, when that is not what the kubeconfig suggests. */
export async function examinePrecedence(state: CheckState): Promise<Result[]> {
  const { target, selection, options } = state;
  if (!isHttps(target.endpoint)) return examinePlainHttp(state);
  if (hasLogin(state)) return examineHiddenLogin(state);
  const { user, context } = selection;
  const hasKeyOnly = user?.fields['client-key'] || user?.fields['client-key-data'] || options.clientKey;
  const subject = user
    ? `the user ${quote(user.name)} has no credential`
    : context
      ? 'the context names no user'
      : 'no credential is given';
  return [
    failure('credential-missing', subject, {
      origin: (user ?? context)?.originOf(),
      evidence: [
        ...(hasKeyOnly ? ['A client key is set, which is ignored without its certificate'] : []),
        'kubectl would ask for a user name, and a library would go on anonymously',
      ],
      fix: adviseOnMissing(state),
    }),
  ];
}
