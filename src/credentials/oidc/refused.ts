import { KubecredError } from '../../core/error.js';
import { listNames, quote } from '../../core/text.js';
import { parseJwt } from '../../pki/jwt.js';

/** What API servers commonly refuse a token for, as far as the token itself shows it. */
export function claimProblems(token: string): { evidence: string; fix: string }[] {
  const claims = parseJwt(token) ?? {};
  const noEmail = {
    evidence: 'It has no email claim, which most API servers take the user name from',
    fix: 'Ask for it with --oidc-extra-scope email.',
  };
  const unverified = {
    evidence: 'Its email_verified is not true, and the API server refuses such an email as a user name',
    fix: 'Verify your email address at the issuer.',
  };
  if (claims.email === undefined) return [noEmail];
  return claims.email_verified === undefined || claims.email_verified === true ? [] : [unverified];
}

/** A 401 never says why, so this gives the facts to compare with the API server's settings. */
export function explainRefusedJwt(token: string): KubecredError | undefined {
  const claims = parseJwt(token);
  if (!claims) return undefined;
  const problems = claimProblems(token);
  const compare =
    "Have an administrator compare the token with issuer.url, issuer.audiences and claimMappings in the API server's authentication configuration. Its log names the cause.";
  return new KubecredError(
    'oidc-token-rejected',
    'the issuer accepted the login, but the API server refuses its token',
    {
      evidence: [
        `Its issuer is ${quote(String(claims.iss))}, and its audience ${listNames([claims.aud ?? []].flat().map(String))}`,
        `Its claims are ${listNames(Object.keys(claims).sort(), 30)}`,
        ...problems.map(({ evidence }) => evidence),
      ],
      details: { issuer: String(claims.iss) },
      fix: [...problems.map(({ fix }) => fix), compare].join('\n'),
    },
  );
}
