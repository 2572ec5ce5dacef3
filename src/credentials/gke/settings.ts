// Tokens for GKE: Google access tokens. This file reads the command lines that ask for one, and token.ts gets it.
import { KubecredError } from '../../core/error.js';
import { envOf, type Host } from '../../core/host.js';
import { expectWords, parseFlags } from '../plugin-flags.js';

export interface GkeIdentity {
  /** A file of credentials, such as a service account's key. It is used in place of all that the environment offers. */
  readonly credentialsFile?: string;
}

export interface GkeSettings extends GkeIdentity {
  /** The real plugin has one source in each of its modes. Absent, the token variable comes first. */
  readonly only?: 'token-variable' | 'default-credentials';
}

export const TOKEN_VARIABLE = 'CLOUDSDK_AUTH_ACCESS_TOKEN';
const DEFAULT_CREDENTIALS = 'use_application_default_credentials';

export const GKE_FLAGS = {
  gke: ['', `make a token for GKE, from ${TOKEN_VARIABLE} or else Google's default credentials`],
  [DEFAULT_CREDENTIALS]: [''],
} as const;

/** The arguments that follow `kubecred get-token`. */
export function parseGkeArgs(args: readonly string[]): GkeSettings {
  const flags = parseFlags(args, { ...GKE_FLAGS, verbose: [''] }, { '-v': 'verbose' });
  expectWords(flags, '');
  return flags.isOn(DEFAULT_CREDENTIALS) ? { only: 'default-credentials' } : {};
}

export function formatGkeArgs({ only }: GkeSettings = {}): string[] {
  return only === 'default-credentials' ? ['--gke', `--${DEFAULT_CREDENTIALS}`] : ['--gke'];
}

export function needsGcloudError(): KubecredError {
  return new KubecredError('cloud-unsupported', "the stanza uses gcloud's own login", {
    fix: "Install gcloud and its plugin. A program can use Google's default credentials, with kubecred get-token --gke.",
  });
}

/**
 * The arguments of gke-gcloud-auth-plugin. It passes the account, the project and the service account to impersonate
 * on to gcloud, and ignores them in the two cases in which it does not run gcloud.
 */
export function parseGkePluginArgs(args: readonly string[], host: Host): GkeSettings {
  const value = ['value'] as const;
  const table = {
    [DEFAULT_CREDENTIALS]: [''],
    account: value,
    project: value,
    impersonate_service_account: value,
  } as const;
  const flags = parseFlags(args, table);
  expectWords(flags, '');
  if (flags.isOn(DEFAULT_CREDENTIALS)) return { only: 'default-credentials' };
  if (!envOf(host, TOKEN_VARIABLE)) throw needsGcloudError();
  return { only: 'token-variable' };
}
