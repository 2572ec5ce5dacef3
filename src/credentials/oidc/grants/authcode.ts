// The authorization code grant with PKCE (RFC 7636).
import type { ServerResponse } from 'node:http';
import { hasCode, type KubecredError, toKubecredError } from '../../../core/error.js';
import { abortable } from '../../../core/wait.js';
import { clientError, LOG_IN, oidcError, refusalError, unsupportedGrantError } from '../errors.js';
import type { Issuer } from '../issuer.js';
import { type AccountChoice, authorizationParameters } from '../parameters.js';
import { askLine, type Dialogue, hasBrowser, tell } from '../person.js';
import { requestTokens, type TokenAnswer } from '../token-answer.js';
import { type Callback, openCallback, sendPage } from './callback.js';
import { createPkce, randomValue } from './pkce.js';

interface Authorization {
  readonly url: string;
  readonly state: string;
  readonly redeem: (code: string, signal: AbortSignal) => Promise<TokenAnswer>;
}

function prepare(issuer: Issuer, redirectUri: string, account: AccountChoice): Authorization {
  const { settings, metadata } = issuer;
  if (!metadata.authorization_endpoint) throw unsupportedGrantError(settings, 'It has no authorization_endpoint');
  const [state, nonce, { challenge, verifier }] = [randomValue(), randomValue(), createPkce(settings)];
  const url = new URL(metadata.authorization_endpoint);
  const parameters = {
    ...authorizationParameters(issuer, account),
    response_type: 'code',
    client_id: settings.clientId,
    redirect_uri: redirectUri,
    state,
    nonce,
    ...challenge,
  };
  for (const [name, value] of Object.entries(parameters)) url.searchParams.set(name, value);
  const form = { grant_type: 'authorization_code', redirect_uri: redirectUri, ...verifier };
  return {
    url: url.href,
    state,
    redeem: async (code, signal) => ({ ...(await requestTokens(issuer, { ...form, code }, signal)), nonce }),
  };
}

/**
 * An issuer never redirects to report a wrong client or redirect URL (RFC 6749, section 4.1.2.1). It shows a page, and
 * the terminal would keep waiting. So the request is first tried here, in a form that asks nobody anything. Resolves
 * with whether the issuer accepted both, since many answers say nothing either way.
 */
export async function checkRegistration(issuer: Issuer, redirectUri: string, signal: AbortSignal): Promise<boolean> {
  const { settings } = issuer;
  const url = new URL(prepare(issuer, redirectUri, {}).url);
  url.searchParams.set('prompt', 'none');
  const reply = await issuer.get(url.href, signal).catch((error: unknown) => {
    // The login page can be on a host that only the browser reaches.
    if (!hasCode(error, 'oidc-issuer-unreachable', 'oidc-issuer-untrusted')) throw error;
  });
  if (!reply || reply.status < 400) return Boolean(reply?.headers.location?.startsWith(redirectUri));
  // A page can repeat the request's own parameters, in a link.
  const said = reply.text.replace(/\w+=[^\s"'&]*/g, '');
  const evidence = `Its login page answered HTTP ${reply.status}`;
  if (/redirect[_ ]ur[il]/i.test(said)) {
    const fix = `Register ${redirectUri} for the client at the issuer. Or name one that is registered with --listen-address or --oidc-redirect-url.`;
    throw oidcError(
      settings,
      'oidc-redirect-rejected',
      `the issuer does not allow the redirect to ${redirectUri}`,
      fix,
      evidence,
    );
  }
  if (/(?:invalid|unknown)[_ ]client|client (?:is invalid|not found)/i.test(said))
    throw clientError(settings, evidence);
  return false;
}

function stateError({ settings }: Issuer): KubecredError {
  const summary = 'the browser came back with the answer to another login';
  return oidcError(settings, 'oidc-state-mismatch', summary, `Close older login tabs. ${LOG_IN}`, 'Its state is wrong');
}

function codeOf({ settings }: Issuer, query: URLSearchParams): string {
  const [code, error, from] = [query.get('code'), query.get('error'), query.get('iss')];
  // RFC 9207: the code of another issuer must not be sent to this one.
  if (from && from !== settings.issuer) throw refusalError(settings, 'invalid_request', `the answer is from ${from}`);
  if (error || !code) throw refusalError(settings, error || 'invalid_request', query.get('error_description') ?? '');
  return code;
}

/** A request with another state is refused and the wait goes on: an old tab or any web page can send one. */
async function receive(
  issuer: Issuer,
  { server }: Callback,
  state: string,
  signal: AbortSignal,
): Promise<{ query: URLSearchParams; response: ServerResponse }> {
  let mismatch: KubecredError | undefined;
  const arrival = new Promise<{ query: URLSearchParams; response: ServerResponse }>((resolve) => {
    let isOpen = true;
    server.on('request', ({ url = '' }, response) => {
      const query = new URLSearchParams(url.replace(/^[^?]*/, ''));
      if (!isOpen || !(query.has('code') || query.has('error'))) return sendPage(response, 404, 'Not found.');
      isOpen = query.get('state') !== state;
      if (!isOpen) return resolve({ query, response });
      if (!mismatch) tell(issuer.host, 'Ignored the answer to another login [oidc-state-mismatch]. Still waiting.');
      mismatch = stateError(issuer);
      sendPage(response, 400, 'This tab belongs to another login. Use the address that kubecred printed last.');
    });
  });
  return abortable(arrival, signal).catch((error: unknown) => {
    throw mismatch && hasCode(error, 'login-timeout') ? mismatch : error;
  });
}

function adviseWithoutBrowser({ settings, host, metadata }: Issuer, { port }: Callback): void {
  if (!settings.browser.opens || hasBrowser(settings, host)) return;
  tell(
    host,
    `A browser on another machine must reach port ${port} of this one, as with ssh -L ${port}:localhost:${port}.`,
  );
  if (metadata.device_authorization_endpoint) {
    tell(host, 'Or, if the issuer allows it for this client, run: kubecred login --grant-type device-code');
  }
}

/** `accept` checks and stores the tokens, so that the page reports the real outcome. */
export async function logInWithBrowser<T>(
  issuer: Issuer,
  dialogue: Dialogue,
  portWait: number,
  accept: (answer: TokenAnswer) => Promise<T>,
): Promise<T> {
  const { signal } = dialogue;
  const callback = await openCallback(issuer, portWait, signal);
  try {
    await checkRegistration(issuer, callback.redirectUri, signal);
    const { url, state, redeem } = prepare(issuer, callback.redirectUri, dialogue.account);
    const shown = dialogue.show({ url }).then(() => adviseWithoutBrowser(issuer, callback));
    const [{ query, response }] = await Promise.all([receive(issuer, callback, state, signal), shown]);
    try {
      const result = await accept(await redeem(codeOf(issuer, query), signal));
      const next = issuer.settings.browser.finalUrl;
      sendPage(response, next ? 303 : 200, 'You are logged in. You can close this tab.', next);
      return result;
    } catch (error) {
      sendPage(response, 400, `The login failed [${toKubecredError(error).code}]. The terminal has the details.`);
      throw error;
    }
  } finally {
    callback.close();
  }
}

/** For issuers that show the code on a page of their own. */
export async function logInWithKeyboard(issuer: Issuer, dialogue: Dialogue): Promise<TokenAnswer> {
  const redirectUri = issuer.settings.browser.redirectUrl ?? 'urn:ietf:wg:oauth:2.0:oob';
  const { url, redeem } = prepare(issuer, redirectUri, dialogue.account);
  await dialogue.show({ url });
  return redeem((await askLine(issuer.host, 'Enter the code: ', dialogue.signal)).trim(), dialogue.signal);
}
