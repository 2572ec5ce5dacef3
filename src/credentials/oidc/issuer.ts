import * as v from 'valibot';
import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { type Client, loadClient } from './client.js';
import { invalidIssuerError, oidcError } from './errors.js';
import type { ClientSettings, OidcSettings } from './settings.js';

export const httpsUrl = v.pipe(v.string(), v.url(), v.regex(/^https:\/\/[!-~]+$/i));

const metadataSchema = v.object({
  issuer: v.string(),
  token_endpoint: httpsUrl,
  jwks_uri: v.optional(httpsUrl),
  authorization_endpoint: v.optional(httpsUrl),
  device_authorization_endpoint: v.optional(httpsUrl),
  revocation_endpoint: v.optional(httpsUrl),
  scopes_supported: v.nullish(v.array(v.string()), []),
  /** Only Microsoft Entra has this field. */
  cloud_instance_name: v.optional(v.string()),
  /** Only Microsoft's AD FS has this one. */
  access_token_issuer: v.optional(v.string()),
});
type Metadata = v.InferOutput<typeof metadataSchema>;

/** An issuer whose discovery document has been read. */
export interface Issuer<Settings extends ClientSettings = OidcSettings> extends Client {
  readonly settings: Settings;
  readonly host: Host;
  readonly metadata: Metadata;
}

function parseMetadata(settings: ClientSettings, document: unknown): Metadata {
  const parsed = v.safeParse(metadataSchema, document);
  if (!parsed.success) {
    const [{ path, type }] = parsed.issues;
    const key = path?.[0].key;
    const field = typeof key === 'string' ? key : '';
    if (type === 'regex') {
      const summary = `the ${field} of the issuer ${settings.issuer} is not an https URL`;
      const fix = "Set the issuer's public URL to https. Behind a proxy, it must honour X-Forwarded-Proto.";
      throw oidcError(settings, 'oidc-issuer-insecure', summary, fix);
    }
    throw invalidIssuerError(settings, `Its discovery document ${field ? `has no valid ${field}` : 'is not JSON'}`);
  }
  const { issuer } = parsed.output;
  if (issuer === settings.issuer) return parsed.output;
  if (issuer.includes('{tenantid}')) {
    const evidence = 'This address serves every tenant of Microsoft Entra, and the API server trusts the tokens of one';
    const fix = `Write --oidc-issuer-url with the ID of your tenant, which the app's registration shows as "Directory (tenant) ID":\n  ${issuer.replace('{tenantid}', 'TENANT_ID')}`;
    throw invalidIssuerError(settings, evidence, fix);
  }
  const fix = 'If that is your issuer, write it exactly so in --oidc-issuer-url. A final slash counts.';
  throw invalidIssuerError(settings, `It calls itself ${quote(issuer)}`, fix);
}

export async function discover<Settings extends ClientSettings>(
  settings: Settings,
  host: Host,
  signal: AbortSignal,
): Promise<Issuer<Settings>> {
  const client = await loadClient(settings, host);
  return { ...client, settings, host, metadata: parseMetadata(settings, await client.getMetadata(signal)) };
}
