// The logins that kubecred does itself, each with its arguments of `get-token`.
import type { Host } from '../../core/host.js';
import { aksMethod } from '../aks/method.js';
import { AKS_FLAGS, type AksSettings, formatAksArgs, parseAksArgs } from '../aks/settings.js';
import { doksMethod } from '../doks/method.js';
import { DOKS_FLAGS, type DoksSettings, formatDoksArgs, parseDoksArgs } from '../doks/settings.js';
import { eksMethod } from '../eks/method.js';
import { EKS_FLAGS, type EksSettings, formatEksArgs, parseEksArgs } from '../eks/settings.js';
import { gkeMethod } from '../gke/method.js';
import { formatGkeArgs, GKE_FLAGS, type GkeSettings, parseGkeArgs } from '../gke/settings.js';
import type { LoginMethod, MethodOptions } from '../method.js';
import { OIDC_FLAGS, parseOidcArgs } from '../oidc/flags.js';
import { oidcMethod } from '../oidc/method.js';
import type { OidcSettings } from '../oidc/settings.js';
import { type FlagTable, hasFlag } from '../plugin-flags.js';

export type BuiltIn =
  | { readonly kind: 'oidc'; readonly settings: OidcSettings }
  | { readonly kind: 'eks'; readonly settings: EksSettings }
  | { readonly kind: 'gke'; readonly settings: GkeSettings }
  | { readonly kind: 'aks'; readonly settings: AksSettings }
  | { readonly kind: 'doks'; readonly settings: DoksSettings };

export function listGetTokenFlags(): FlagTable {
  return { ...OIDC_FLAGS, ...EKS_FLAGS, ...GKE_FLAGS, ...AKS_FLAGS, ...DOKS_FLAGS };
}

/** `args` follow `get-token`. */
export function parseBuiltIn(args: readonly string[]): BuiltIn {
  if (hasFlag(args, 'eks-cluster')) return { kind: 'eks', settings: parseEksArgs(args) };
  if (hasFlag(args, 'gke')) return { kind: 'gke', settings: parseGkeArgs(args) };
  if (hasFlag(args, 'aks-server-id', 'server-id')) return { kind: 'aks', settings: parseAksArgs(args) };
  if (hasFlag(args, 'doks-cluster')) return { kind: 'doks', settings: parseDoksArgs(args) };
  return { kind: 'oidc', settings: parseOidcArgs(args) };
}

/** The inverse of {@link parseBuiltIn}. Nothing where a plugin's own arguments are to stay, as they may hold a secret. */
export function formatBuiltIn({ kind, settings }: BuiltIn): readonly string[] | undefined {
  if (kind === 'eks') return formatEksArgs(settings);
  if (kind === 'gke') return formatGkeArgs(settings);
  if (kind === 'aks') return formatAksArgs(settings);
  return kind === 'doks' ? formatDoksArgs(settings) : undefined;
}

export function builtInMethod(login: BuiltIn, host: Host, options: MethodOptions = {}): LoginMethod {
  if (login.kind === 'eks') return eksMethod(login.settings, host, options);
  if (login.kind === 'gke') return gkeMethod(login.settings, host, options);
  if (login.kind === 'aks') return aksMethod(login.settings, host);
  if (login.kind === 'doks') return doksMethod(login.settings, host);
  return oidcMethod(login.settings, host, options);
}
