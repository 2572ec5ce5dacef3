import { beforeAll, expect, test } from 'vitest';
import { fetchTool } from '../../lab/tools.js';
import { useCluster } from '../support/fixtures.js';
import { createClinic, exec, problems, startReverseProxy } from './clinic.js';

const cluster = useCluster();
let aws;
beforeAll(async () => void (aws = await fetchTool('aws')), 600_000);

const profile = (name, key) => `[${name}]\naws_access_key_id = ${key}\naws_secret_access_key = sample-aws-secret\n`;

/** The real AWS CLI signs without asking AWS. A proxy stands in for EKS, and admits one access key. */
async function setUp(env = [{ name: 'AWS_PROFILE', value: 'prod' }]) {
  const clinic = await createClinic(cluster);
  await clinic.scratch.link('aws', aws);
  await clinic.scratch.write(
    'home/.aws/credentials',
    profile('default', 'AKIAADMITTED') + profile('prod', 'AKIAADMITTED'),
  );
  const eks = await startReverseProxy(cluster, (request) => {
    const url = Buffer.from(request.headers.authorization?.split('.')[1] ?? '', 'base64url').toString();
    const token = url.includes('Credential=AKIAADMITTED') ? clinic.token : 'refused';
    return { ...request, headers: { ...request.headers, authorization: `Bearer ${token}` } };
  });
  const args = ['--region', 'eu-west-1', 'eks', 'get-token', '--cluster-name', 'shop'];
  await clinic.write({ cluster: eks.cluster, ...exec('aws', { args, env }) });
  return clinic;
}

test('aws/aws-cli#7794: keys in the shell override the profile in the stanza', async () => {
  const clinic = await setUp();
  expect(problems(await clinic.diagnose())).toEqual([]);
  const env = { AWS_ACCESS_KEY_ID: 'AKIAOTHER', AWS_SECRET_ACCESS_KEY: 'sample-aws-secret' };
  await clinic.fixes('eks-token-rejected', 'override the profile "prod"', { env });
}, 120_000);

test('a profile that does not exist', async () => {
  await (await setUp([])).fixes('exec-failed', 'the profile "nosuch" does not exist', {
    env: { AWS_PROFILE: 'nosuch' },
  });
}, 120_000);

test('rancher/rancher#9114: the output format is text', async () => {
  await (await setUp()).fixes('exec-output-invalid', 'output format is not JSON', {
    env: { AWS_DEFAULT_OUTPUT: 'text' },
  });
}, 120_000);
