// Renews a token that `kubecred issue` made. The new one is bound to the same Secret, so `issue revoke` ends it too.
import * as v from 'valibot';
import { amend, hasCode, KubecredError } from '../core/error.js';
import type { Secret } from '../core/secret.js';
import { quote } from '../core/text.js';
import { planTokenHandle } from '../issue/list.js';
import { proveCredential } from '../issue/prove.js';
import { recordRenewal } from '../issue/record.js';
import { serviceAccountUser } from '../kube/manifests.js';
import { mintToken, type TokenSpec } from '../kube/token-request.js';
import { parseJwt } from '../pki/jwt.js';
import { adviseToken } from './advice.js';
import { fileOf } from './pair.js';
import { checkGain, type Renewal, type Renewed } from './renewal.js';
import { checkReplacement, type Replacement, replaceStored } from './stored.js';

const named = v.object({ name: v.string(), uid: v.string() });
const claimsSchema = v.object({
  aud: v.array(v.string()),
  iat: v.number(),
  exp: v.number(),
  'kubernetes.io': v.object({ namespace: v.string(), serviceaccount: named, secret: named }),
});

/** How to ask for the same token again. Nothing unless `issue` made it. */
function parseIssuedToken(token: Secret): { spec: TokenSpec; expiresAt: Date } | undefined {
  const claims = v.safeParse(claimsSchema, parseJwt(token.reveal()));
  if (!claims.success) return undefined;
  const { aud: audiences, iat, exp, 'kubernetes.io': bound } = claims.output;
  const { namespace, serviceaccount: account, secret: boundTo } = bound;
  if (boundTo.name !== planTokenHandle(account.name, namespace).metadata.name) return undefined;
  const spec = { ...account, namespace, audiences, boundTo, duration: (exp - iat) * 1000 };
  return { spec, expiresAt: new Date(exp * 1000) };
}

function planToken({ user, session }: Renewal, token: Secret): Replacement {
  const file = fileOf(user, 'tokenFile', session.host);
  return file
    ? { user, fields: {}, files: new Map([[file, token.reveal()]]) }
    : { user, fields: { token: token.reveal() }, files: new Map() };
}

export async function renewToken(renewal: Renewal, old: Secret): Promise<Renewed> {
  const { session, signal, config } = renewal;
  const { endpoint, context, auth } = session.target;
  const fix = adviseToken(old.reveal(), config, session.target);
  const issued = parseIssuedToken(old);
  if (!issued) {
    const summary = `the token of ${quote(context)} cannot be renewed, since kubecred issue did not make it`;
    throw new KubecredError('renew-unavailable', summary, { origin: auth.origin, fix });
  }
  const { spec } = issued;
  await checkReplacement(planToken(renewal, old), signal);
  const { token, expiresAt } = await mintToken(session, spec, { signal }).catch((error: unknown) => {
    if (!hasCode(error, 'forbidden', 'unauthorized')) throw error;
    const cause =
      error.code === 'forbidden'
        ? 'To renew its own token, an account needs "create" on serviceaccounts/token'
        : 'The token may have been revoked';
    throw amend(error, { evidence: [cause], fix });
  });
  const { name, namespace } = spec;
  await proveCredential(session, {
    endpoint,
    auth: { token },
    username: serviceAccountUser(namespace, name),
    fix,
    signal,
  });
  await checkGain(renewal, { before: issued.expiresAt, after: expiresAt, asked: spec.duration });
  const replaced = await replaceStored(planToken(renewal, token), session.host, signal);
  const holder = { kind: 'ServiceAccount', name, namespace } as const;
  const issue = { expiresAt: expiresAt.toISOString(), handle: spec.boundTo?.uid };
  return { ...replaced, what: 'token', expiresAt, warnings: await recordRenewal(renewal, holder, namespace, issue) };
}
