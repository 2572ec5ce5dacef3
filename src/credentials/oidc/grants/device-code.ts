// The device authorization grant (RFC 8628).
import * as v from 'valibot';
import { parseJson } from '../../../core/encoding.js';
import { amend, hasCode, KubecredError } from '../../../core/error.js';
import { abortable } from '../../../core/wait.js';
import { invalidIssuerError, timeoutError, unsupportedGrantError } from '../errors.js';
import { httpsUrl, type Issuer } from '../issuer.js';
import { scopeOf } from '../parameters.js';
import type { Dialogue } from '../person.js';
import { requestTokens, type TokenAnswer } from '../token-answer.js';
import { createPkce } from './pkce.js';

const seconds = (usual: number): v.GenericSchema<unknown, number> =>
  v.fallback(v.pipe(v.unknown(), v.transform(Number), v.minValue(0), v.maxValue(86_400)), usual);

const deviceSchema = v.object({
  device_code: v.string(),
  user_code: v.pipe(v.string(), v.maxLength(200)),
  verification_uri: v.optional(httpsUrl),
  verification_uri_complete: v.optional(httpsUrl),
  /** Google's spelling. */
  verification_url: v.optional(httpsUrl),
  expires_in: seconds(900),
  interval: seconds(5),
});

// Entra and Dex give a code first, and refuse the client or the grant only when it is entered.
const USE_BROWSER =
  'If the issuer allows no device code here, log in with a browser:\n  kubecred login --grant-type authcode';
const SLOW_DOWN_MS = 5000;
const SHORTEST_INTERVAL_MS = 250;

export async function logInWithDeviceCode(issuer: Issuer, { signal, show }: Dialogue): Promise<TokenAnswer> {
  const { settings, metadata, host } = issuer;
  const endpoint = metadata.device_authorization_endpoint;
  if (!endpoint) throw unsupportedGrantError(settings, 'It has no device_authorization_endpoint');
  // Keycloak requires PKCE here too, of a client that must use it.
  const { challenge, verifier } = createPkce(settings);
  const request = { scope: scopeOf(issuer), ...settings.parameters, ...challenge };
  // Dex reads the client from the form alone, and refuses a missing one only in the browser.
  const answer = await issuer.post(endpoint, request, signal, 'form').catch((error: unknown) => {
    // Nobody has been asked yet, so this is about the client.
    const isAboutClient = hasCode(error, 'oidc-login-denied') && error.details.reason !== 'invalid_scope';
    throw isAboutClient ? unsupportedGrantError(settings, error.evidence.join()) : error;
  });
  const parsed = v.safeParse(deviceSchema, parseJson(answer));
  const device = parsed.success ? parsed.output : undefined;
  const url = device?.verification_uri_complete ?? device?.verification_uri ?? device?.verification_url;
  if (!device || !url)
    throw invalidIssuerError(settings, 'It gave no device code with an https address to enter it at');
  await show({ url, code: device.user_code });

  const form = {
    grant_type: 'urn:ietf:params:oauth:grant-type:device_code',
    device_code: device.device_code,
    ...verifier,
  };
  const end = host.clock.now() + device.expires_in * 1000;
  let interval = Math.max(device.interval * 1000, SHORTEST_INTERVAL_MS);
  while (host.clock.now() < end) {
    await abortable(new Promise<void>((resolve) => host.clock.after(interval, resolve)), signal);
    try {
      return await requestTokens(issuer, form, signal);
    } catch (error) {
      if (!(error instanceof KubecredError)) throw error;
      // Section 3.5. The code is still valid after a short outage.
      if (error.details.reason === 'slow_down' || error.code === 'oidc-issuer-unreachable') interval += SLOW_DOWN_MS;
      else if (error.details.reason !== 'authorization_pending')
        throw amend(error, { fix: `${error.fix}\n${USE_BROWSER}` });
    }
  }
  throw timeoutError(settings, 'The code has expired');
}
