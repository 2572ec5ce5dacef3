// Single sign-on with OpenID Connect. flags.ts reads the flags of `get-token`, and `oidcMethod` (method.ts) is the way
// in. source.ts decides between the stored token, a refresh and a new login. grants/ holds the ways to log in.
import type { Secret } from '../../core/secret.js';
import type { PemSource } from '../../kubeconfig/target.js';

export const GRANT_TYPES = [
  'auto',
  'authcode',
  'device-code',
  'authcode-keyboard',
  'password',
  'client-credentials',
  'job-token',
  'token-exchange',
] as const;

export type GrantType = (typeof GRANT_TYPES)[number];

/** What every request to an issuer needs. Paths are as they were written, and can start with `~`. */
export interface ClientSettings {
  /** It can be empty for `job-token`, which contacts no issuer. So can `clientId`. */
  readonly issuer: string;
  readonly clientId: string;
  readonly clientSecret?: Secret;
  readonly clientSecretFile?: string;
  /** With none, the system's roots apply. */
  readonly certificateAuthorities: readonly PemSource[];
  readonly insecure: boolean;
  readonly headers: Readonly<Record<string, string>>;
}

export interface CallbackAddress {
  readonly host: string;
  readonly port: number;
}

/** How a browser is sent to the issuer, and how it comes back. */
export interface BrowserSettings {
  readonly opens: boolean;
  readonly command?: string;
  /** The first that is free is used. */
  readonly addresses: readonly CallbackAddress[];
  readonly redirectUrl?: string;
  readonly redirectHost: string;
  /** For a redirect to https. */
  readonly tls?: { readonly certFile: string; readonly keyFile: string };
  /** Where the browser goes after the login. */
  readonly finalUrl?: string;
}

export interface OidcSettings extends ClientSettings {
  readonly grant: GrantType;
  readonly scopes: readonly string[];
  readonly offlineAccess: boolean;
  readonly parameters: Readonly<Record<string, string>>;
  readonly usesAccessToken: boolean;
  readonly usesPkce: boolean;
  readonly browser: BrowserSettings;
  readonly username?: string;
  readonly password?: Secret;
  readonly jobToken: { readonly variable?: string; readonly file?: string; readonly audience?: string };
  /** Milliseconds to wait for a person. */
  readonly timeout?: number;
  readonly isStored: boolean;
  /** In place of kubecred's own. */
  readonly storeFolder?: string;
  readonly forcesRefresh: boolean;
  readonly verbose: boolean;
}

export function needsPerson({ grant }: OidcSettings): boolean {
  return grant !== 'client-credentials' && grant !== 'job-token' && grant !== 'token-exchange';
}
