// The files that GOOGLE_APPLICATION_CREDENTIALS can name (google.aip.dev/auth).
import * as v from 'valibot';
import { isMapping, parseJson } from '../../core/encoding.js';
import type { Host } from '../../core/host.js';
import { quote } from '../../core/text.js';
import { invalidError, readCredentialFile } from '../cloud/context.js';
import { expandPath } from '../plugin-flags.js';

const filled = v.pipe(v.string(), v.nonEmpty());
/** As in Go, a field that is empty or null is not set. */
const optional = v.optional(
  v.pipe(
    v.nullable(v.string()),
    v.transform((text) => text || undefined),
  ),
);

const sourceSchema = v.object({
  file: optional,
  url: optional,
  headers: v.nullish(v.record(v.string(), v.string())),
  format: v.nullish(
    v.object({ type: v.optional(v.picklist(['', 'text', 'json'])), subject_token_field_name: optional }),
  ),
  executable: v.nullish(v.object({ command: filled, timeout_millis: v.nullish(v.number()), output_file: optional })),
  environment_id: optional,
  region_url: optional,
  regional_cred_verification_url: optional,
  imdsv2_session_token_url: optional,
});

const externalSchema = v.object({
  type: v.literal('external_account'),
  audience: filled,
  subject_token_type: filled,
  credential_source: sourceSchema,
  token_url: optional,
  client_id: optional,
  client_secret: optional,
  workforce_pool_user_project: optional,
  service_account_impersonation_url: optional,
  service_account_impersonation: v.nullish(v.object({ token_lifetime_seconds: v.nullish(v.number()) })),
});

const keySchema = v.object({
  type: v.literal('service_account'),
  client_email: filled,
  private_key: filled,
  private_key_id: optional,
  token_uri: optional,
  audience: optional,
});

const refreshable = { client_id: filled, client_secret: filled, refresh_token: filled };

const directSchema = v.variant('type', [
  keySchema,
  externalSchema,
  v.object({ type: v.literal('authorized_user'), ...refreshable, token_uri: optional }),
  v.object({ type: v.literal('external_account_authorized_user'), ...refreshable, token_url: filled }),
]);

const fileSchema = v.variant('type', [
  ...directSchema.options,
  v.object({
    type: v.literal('impersonated_service_account'),
    service_account_impersonation_url: filled,
    delegates: v.nullish(v.array(v.string())),
    source_credentials: directSchema,
  }),
]);

type InFile<Schema extends v.GenericSchema> = v.InferOutput<Schema> & { readonly path: string };

export type GoogleCredentials = InFile<typeof fileSchema>;
export type ExternalAccount = InFile<typeof externalSchema>;
export type ServiceAccountKey = InFile<typeof keySchema>;

export const REPLACE_FILE = 'Use the file exactly as Google Cloud or gcloud wrote it, or make a new one.';

export async function loadCredentialsFile(file: string, host: Host): Promise<GoogleCredentials> {
  const text = await readCredentialFile(
    "Google's credentials file",
    file,
    'Check GOOGLE_APPLICATION_CREDENTIALS.',
    host,
  );
  const [path, value] = [expandPath(file, host), parseJson(text)];
  if (!isMapping(value)) {
    const problem = /^(?:ewo|ew0K|eyJ)/.test(text) ? 'is base64-encoded' : 'is not a JSON object';
    throw invalidError(`Google's credentials file ${problem}`, REPLACE_FILE, path);
  }
  const parsed = v.safeParse(fileSchema, value);
  if (parsed.success) return { ...parsed.output, path };
  const field = v.getDotPath(parsed.issues[0]) ?? 'type';
  throw invalidError(
    `the field ${quote(field)} of Google's credentials file is missing or not valid`,
    REPLACE_FILE,
    path,
  );
}
