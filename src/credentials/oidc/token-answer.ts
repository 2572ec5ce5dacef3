import * as v from 'valibot';
import { parseJson } from '../../core/encoding.js';
import type { Client, Form } from './client.js';
import { outageError } from './errors.js';
import type { ClientSettings } from './settings.js';

// Some issuers write the largest integer for "never", which is no date. It counts as no stated life.
const LONGEST_LIFE_SECONDS = 2 ** 32;

const token = v.fallback(v.optional(v.pipe(v.string(), v.nonEmpty())), undefined);
const answerSchema = v.fallback(
  v.object({
    id_token: token,
    access_token: token,
    refresh_token: token,
    expires_in: v.fallback(
      v.optional(v.pipe(v.unknown(), v.transform(Number), v.gtValue(0), v.maxValue(LONGEST_LIFE_SECONDS))),
      undefined,
    ),
  }),
  {},
);

/** What the token endpoint gave, not yet checked. */
export type TokenAnswer = v.InferOutput<typeof answerSchema> & {
  /** What the ID token must repeat. */
  readonly nonce?: string;
};

interface TokenEndpoint extends Client {
  readonly settings: ClientSettings;
  readonly metadata: { readonly token_endpoint: string };
}

/** A refresh passes no signal: an answer that is not waited for would be lost. */
export async function requestTokens(issuer: TokenEndpoint, form: Form, signal?: AbortSignal): Promise<TokenAnswer> {
  const answer = v.parse(answerSchema, parseJson(await issuer.post(issuer.metadata.token_endpoint, form, signal)));
  if (answer.id_token ?? answer.access_token ?? answer.refresh_token) return answer;
  throw outageError(issuer.settings, "It answered HTTP 200 with no token, as a proxy's own page does");
}
