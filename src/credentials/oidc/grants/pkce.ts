import { createHash, randomBytes } from 'node:crypto';
import type { Form } from '../client.js';
import type { OidcSettings } from '../settings.js';

export function randomValue(): string {
  return randomBytes(32).toString('base64url');
}

/** RFC 7636: the parameters of the request that starts a login, and of the one that asks for its tokens. */
export function createPkce({ usesPkce }: OidcSettings): { readonly challenge: Form; readonly verifier: Form } {
  if (!usesPkce) return { challenge: {}, verifier: {} };
  const verifier = randomValue();
  const challenge = createHash('sha256').update(verifier).digest('base64url');
  return {
    challenge: { code_challenge: challenge, code_challenge_method: 'S256' },
    verifier: { code_verifier: verifier },
  };
}
