import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { beforeEach } from 'vitest';
import { startOidcProvider } from '../../lab/oidc-provider.js';
import { createHost } from '../../src/core/host.js';
import { builtInMethod, parseBuiltIn } from '../../src/credentials/built-in/logins.js';
import { parseJwt } from '../../src/pki/jwt.js';
import { createTestClock, hostOf } from '../support/client.js';
import { testScratch, useStarted } from '../support/fixtures.js';

export const ANY_PORT = '--listen-address=127.0.0.1:0';
export const SCOPES = ['--oidc-extra-scope=email,groups', '--oidc-offline-access'];
export const HOUR = 3_600_000;

export function resetProvider(provider) {
  Object.assign(provider.controls, {
    tokenLife: 3600,
    groups: ['developers'],
    intercept: undefined,
    alterTokens: undefined,
  });
  provider.refreshTokens.length = 0;
}

export function useProvider() {
  const provider = useStarted(async () => {
    const started = await startOidcProvider();
    return { ...started, stop: () => started.close() };
  });
  beforeEach(() => resetProvider(provider));
  return provider;
}

export function storeOf(scratch) {
  const folder = scratch.path('home/.local/state/kubecred/logins');
  const file = `${folder}/${readdirSync(folder).find((name) => name.endsWith('.json'))}`;
  return { folder, file, read: () => JSON.parse(readFileSync(file, 'utf8')) };
}

/** Changes every stored login. */
export function editLogins(scratch, edit) {
  const { folder } = storeOf(scratch);
  for (const file of readdirSync(folder).map((name) => `${folder}/${name}`)) {
    writeFileSync(file, JSON.stringify(edit(JSON.parse(readFileSync(file, 'utf8')))));
  }
}
export const expired = (login) => ({ ...login, token: { ...login.token, expiresAt: 0 } });
export const ended = (login) => ({ ...expired(login), refreshToken: undefined });

export const claimsOf = (credential) => parseJwt(credential.token.reveal());

/** One machine with a clock of its own. Each `fetch` is what a new process would do. */
export async function machine(provider, usual = [...provider.args(), ...SCOPES, ANY_PORT]) {
  const scratch = await testScratch();
  const self = {
    scratch,
    args: usual,
    clock: createTestClock(),
    tabs: [] as string[],
    pages: [] as Promise<unknown>[],
    said: '',
    /** Who answers a tab. */
    user: 'ada' as string | undefined,
    host: (overrides = {}) =>
      hostOf(scratch, {
        clock: self.clock,
        onHelperStderr: (chunk) => (self.said += chunk),
        openUrl(url) {
          self.tabs.push(url);
          if (self.user) self.pages.push(provider.signIn(url, self.user));
        },
        ...overrides,
      }),
    method: ({ args = usual, ...host } = {}) => builtInMethod(parseBuiltIn(args), createHost(self.host(host))),
    fetch: ({ context, signal = new AbortController().signal, ...rest } = {}) =>
      self.method(rest).source(signal, context),
  };
  return self;
}
