// The real aws CLI is the oracle. Signing in the same second as it did, kubecred must give the very same signature.
import { expect, test } from 'vitest';
import { startFakeAws } from '../../lab/aws.js';
import { stdoutOf } from '../../lab/index.js';
import { fetchTool } from '../../lab/tools.js';
import { createHost } from '../../src/core/host.js';
import { parseAwsArgs } from '../../src/credentials/eks/settings.js';
import { createEksToken } from '../../src/credentials/eks/token.js';
import { createTestClock, failureOf, hostOf } from '../support/client.js';
import { owned, testScratch } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { fc } from '../support/property.js';
import { KEYS, keyOf, role, urlOf, writeAwsHome, writeAwsSessions } from './aws-settings.js';

const REGIONS =
  'us-east-1 eu-west-3 ap-southeast-7 cn-northwest-1 us-gov-east-1 us-iso-east-1 us-isob-east-1 eu-isoe-west-1 us-isof-south-1 eusc-de-east-1 aws-global'.split(
    ' ',
  );
const RUNS = Number(process.env.KUBECRED_RUNS ?? 6);

async function setUp() {
  const [scratch, aws, program] = [await testScratch(), await owned(startFakeAws()), await fetchTool('aws')];
  const { web } = await writeAwsHome(scratch);
  const real = async (args, env) => {
    const { code, stdout } = await scratch.run(program, args, { env });
    return code === 0 ? JSON.parse(stdout).status.token : undefined;
  };
  const compare = async (flags, env) => {
    const args = ['eks', 'get-token', ...flags];
    const theirs = await real(args, env);
    const date =
      theirs &&
      urlOf(theirs)
        .searchParams.get('X-Amz-Date')
        .replace(/(....)(..)(..)T(..)(..)/, '$1-$2-$3T$4:$5:');
    const host = createHost(hostOf(scratch, { env, clock: createTestClock(date && Date.parse(date)) }));
    const ours = createEksToken(parseAwsArgs(args), { host, signal: new AbortController().signal });
    const facts = (token) => ({
      ...Object.fromEntries(urlOf(token).searchParams),
      at: urlOf(token).href.split('?')[0],
    });
    if (theirs) expect(facts((await ours).token.reveal()), JSON.stringify([flags, env])).toEqual(facts(theirs));
    else expect((await failureOf(ours)).code, JSON.stringify([flags, env])).toMatch(/^eks-/);
    return Boolean(theirs);
  };
  return { scratch, aws, web, real, compare };
}

describeNeeding(['conda'], 'against the aws CLI', () => {
  test('regions, partitions and names', { timeout: 600_000 }, async () => {
    const { compare } = await setUp();
    const maybe = (value) => fc.option(value, { nil: undefined, freq: 2 });
    const cases = fc.record({
      name: fc.stringMatching(/^[0-9A-Za-z][\w-]{0,99}$/),
      where: fc.constantFrom('--region', 'AWS_REGION', 'AWS_DEFAULT_REGION'),
      AWS_USE_FIPS_ENDPOINT: maybe(fc.constant('true')),
      AWS_USE_DUALSTACK_ENDPOINT: maybe(fc.constant('true')),
      AWS_PROFILE: maybe(fc.constantFrom('keys', 'with space')),
    });
    // Only STS's address differs between these, and no call is made to it.
    for (const [index, { name, where, ...env }] of fc.sample(cases, Math.max(RUNS, REGIONS.length + 1)).entries()) {
      const region = REGIONS[index % (REGIONS.length + 1)];
      // The aws CLI knows of no such endpoints there.
      if (/iso|eusc|global/.test(region ?? 'global'))
        env.AWS_USE_FIPS_ENDPOINT = env.AWS_USE_DUALSTACK_ENDPOINT = undefined;
      const flags = where === '--region' && region ? [where, region] : [];
      expect(
        await compare(['--cluster-name', name, ...flags], { ...env, ...(where !== '--region' && { [where]: region }) }),
      ).toBe(true);
    }
  });

  test('profiles, and what the environment adds to them', { timeout: 600_000 }, async () => {
    const { aws, web, compare } = await setUp();
    const profiles = [
      'keys',
      'process',
      'process-and-keys',
      'keys-and-process',
      'role',
      'chain',
      'self',
      'web',
      'from-env',
      'empty',
      'loop',
      'absent',
    ];
    const cases = fc.record({
      profile: fc.constantFrom(...profiles),
      how: fc.constantFrom('--profile', 'AWS_PROFILE', 'AWS_DEFAULT_PROFILE'),
      env: fc.constantFrom({}, KEYS, { AWS_WEB_IDENTITY_TOKEN_FILE: web, AWS_ROLE_ARN: role('pod') }),
      flags: fc.constantFrom([], ['--role', role('last')]),
    });
    const plain = profiles.map((profile) => ({ profile, how: 'AWS_PROFILE', env: {}, flags: [] }));
    let signed = 0;
    for (const { profile, how, env, flags } of [...plain, ...fc.sample(cases, RUNS)]) {
      const isFlag = how === '--profile';
      signed += await compare(['--cluster-name=shop', ...flags, ...(isFlag ? [how, profile] : [])], {
        ...env,
        ...(!isFlag && { [how]: profile }),
        AWS_ENDPOINT_URL: aws.url,
        AWS_REGION: 'eu-west-1',
      });
    }
    expect(signed).toBeGreaterThanOrEqual(8);
  });

  test("sessions that need a refresh, and a container's and an instance's role", { timeout: 600_000 }, async () => {
    const { scratch, aws, real, web } = await setUp();
    const container = {
      AWS_CONTAINER_CREDENTIALS_FULL_URI: `${aws.url}/container`,
      AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: web,
    };
    const instance = { AWS_EC2_METADATA_DISABLED: 'false', AWS_EC2_METADATA_SERVICE_ENDPOINT: aws.url };
    const roles = [container, instance].map((more) => ({ profile: 'empty', more }));
    for (const { profile, more } of [{ profile: 'sso-and-keys' }, { profile: 'console' }, ...roles]) {
      const env = { AWS_ENDPOINT_URL: aws.url, AWS_REGION: 'eu-west-1', ...more };
      const theirs = async () =>
        keyOf(await real(['eks', 'get-token', '--cluster-name=shop', `--profile=${profile}`], env));
      await writeAwsSessions(scratch, '2020-01-01T00:00:00Z');
      const expected = await theirs();
      await writeAwsSessions(scratch, '2020-01-01T00:00:00Z');
      const ours = await stdoutOf(scratch.cli(['get-token', '--eks-cluster=shop', `--profile=${profile}`], { env }));
      expect(keyOf(JSON.parse(ours).status.token), profile).toBe(expected);
      // The aws CLI goes on with the session that kubecred has saved.
      if (!more) expect(await theirs(), profile).toBe(expected);
    }
  });
});
