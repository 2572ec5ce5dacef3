import { AwsV4Signer } from 'aws4fetch';
import { awsConfigError } from './profiles.js';

export interface AwsCredentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
  readonly expiration?: Date;
}

export interface StsRequest {
  readonly method: 'GET' | 'POST';
  readonly url: URL;
  readonly region: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string;
  /** Milliseconds since the epoch. */
  readonly now: number;
}

function sign(
  { url, now, ...request }: StsRequest,
  credentials: AwsCredentials,
  signQuery: boolean,
): ReturnType<AwsV4Signer['sign']> {
  const { accessKeyId, secretAccessKey, sessionToken } = credentials;
  // The signer's own error would quote the value.
  if (!/^[!-~]+$/.test(accessKeyId + (sessionToken ?? '')) || !accessKeyId) {
    throw awsConfigError(
      'the AWS access key id or session token is empty or damaged',
      'Write each alone, on one line.',
    );
  }
  const datetime = new Date(now).toISOString().replace(/[:-]|\.\d+/g, '');
  const keys = { accessKeyId, secretAccessKey, sessionToken };
  return new AwsV4Signer({ ...request, ...keys, url: url.href, service: 'sts', datetime, signQuery }).sign();
}

/** The headers of a request to STS, with its Signature Version 4. */
export async function signHeaders(request: StsRequest, credentials: AwsCredentials): Promise<Record<string, string>> {
  return { host: request.url.host, ...Object.fromEntries((await sign(request, credentials, false)).headers) };
}

/** The URL of a request to STS, with the signature in its query. */
export async function presignUrl(request: StsRequest, credentials: AwsCredentials): Promise<string> {
  return (await sign(request, credentials, true)).url.href;
}
