import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { createExecPlugin, findProgram, stdoutOf, until } from '../../lab/index.js';
import { owned, useNode } from '../support/fixtures.js';
import { describeNeeding } from '../support/needs.js';
import { machine, setContexts } from './support.js';

const LIFE_MS = 4000;

describeNeeding(['node', 'bubblewrap'], 'a kubectl confined by bubblewrap', () => {
  const lab = useNode();
  const logins = {
    token: { cluster: () => lab.gate.cluster, answer: () => lab.tokens.mint({ lifeMs: LIFE_MS }) },
    certificate: {
      cluster: () => lab.cluster,
      async answer() {
        const expiresAt = new Date(Math.ceil((Date.now() + LIFE_MS) / 1000) * 1000);
        const options = { groups: ['system:masters'], notAfter: expiresAt };
        return { certificate: await lab.issueCertificate('developer', options), expiresAt };
      },
    },
  };

  describe.each(Object.keys(logins))('with a %s plugin', (kind) => {
    test('fails by itself, and under run does everything across an expiry', { timeout: 180_000 }, async () => {
      const scratch = await machine();
      const expiries = [];
      const plugin = await owned(
        createExecPlugin(scratch, async () => {
          const credential = await logins[kind].answer();
          expiries.push(credential.expiresAt);
          return credential;
        }),
      );
      await scratch.link('cloud-login', plugin.command);
      const user = { exec: { ...plugin.user.exec, command: 'cloud-login' } };
      const source = await setContexts(scratch, { cluster: logins[kind].cluster(), user });
      const shared = scratch.path('shared');
      await scratch.write('shared/config', readFileSync(source));
      const payload = Buffer.alloc(3 * 1024 * 1024, 'to the pod and back');
      await scratch.write('shared/out.bin', payload);
      // It sees the system's libraries, kubectl and one shared folder. Its PATH holds kubectl alone.
      const sandbox = [
        [findProgram('bwrap'), '--unshare-pid', '--die-with-parent', '--dev', '/dev', '--proc', '/proc'],
        ...['/usr', '/bin', '/lib', '/lib64'].map((path) => ['--ro-bind-try', path, path]),
        ['--ro-bind', lab.kubectlPath, '/app/kubectl', '--bind', shared, shared, '--chdir', shared],
        ['--tmpfs', '/tmp/home', '--setenv', 'PATH', '/app', '--setenv', 'HOME', '/tmp/home'],
      ].flat();

      const alone = await scratch.run(sandbox[0], [
        ...sandbox.slice(1),
        'kubectl',
        '--kubeconfig',
        'config',
        'get',
        'pods',
      ]);
      expect([alone.code, alone.stderr]).toEqual([1, expect.stringContaining('executable cloud-login not found')]);

      // One run and one sandbox for all that follows: a shell, which takes its commands from this test.
      const shell = await owned(
        scratch.startCli(['run', '--dir', shared, '--', ...sandbox, '/bin/sh'], { timeoutMs: 0 }),
      );
      let step = 0;
      const inside = async (line) => {
        step += 1;
        shell.child.stdin.write(`echo "<${step}>"; { ${line}; } </dev/null 2>&1; echo "</${step} $?>"\n`);
        const [, output, code] = await shell.waitFor(new RegExp(`<${step}>\n([^]*)</${step} (\\d+)>`));
        expect(code, output).toBe('0');
        return output;
      };
      const inShared = (name) => readFileSync(`${shared}/${name}`, 'utf8');

      expect(await inside('kubectl get pods')).toMatch(/demo +1\/1 +Running/);
      await inside(
        'kubectl get configmaps --watch -o name >watch.log & kubectl port-forward demo :8080 >forward.log & :',
      );
      const [, port] = await until(() => /127\.0\.0\.1:(\d+)/.exec(inShared('forward.log')));
      const seenAtStart = expiries.at(-1);
      await until(() => Date.now() > seenAtStart.getTime() + 1000);

      expect(await inside('kubectl logs demo')).toContain('hello from demo');
      for (const [websockets, request] of [
        [true, /verb="GET" url="[^"]*\/exec[^"]*" status="101/],
        [false, /verb="POST" url="[^"]*\/exec[^"]*" status="101/],
      ]) {
        const kubectl = `KUBECTL_REMOTE_COMMAND_WEBSOCKETS=${websockets} kubectl`;
        const output = await inside(
          `echo typed | ${kubectl} -v=6 exec -i demo -- sh -c 'read word; echo answered $word'`,
        );
        expect(output).toMatch(request);
        expect(output).toMatch(/^answered typed$/m);
      }
      expect(await inside(`echo ${kind} | kubectl attach -i demo >attach.log 2>&1 & :`)).toBe('');
      await until(async () => (await stdoutOf(lab.kubectl(['logs', 'demo']))).includes(`got ${kind}`));
      await inside(`kubectl cp out.bin demo:/www/${kind}.bin && kubectl cp demo:/www/${kind}.bin back.bin`);
      expect(readFileSync(`${shared}/back.bin`).equals(payload)).toBe(true);
      // The watch and the forwarded port were opened with a credential that has since expired.
      expect(await (await fetch(`http://127.0.0.1:${port}/`)).text()).toContain('hello over http');
      await inside(`kubectl create configmap after-${kind}`);
      await until(() => inShared('watch.log').includes(`after-${kind}`));
      expect(expiries.at(-1).getTime()).toBeGreaterThan(seenAtStart.getTime());

      shell.child.stdin.end('exit 0\n');
      expect(await shell.result).toMatchObject({ code: 0, stderr: '' });
    });
  });
});
