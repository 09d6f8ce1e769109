<?php
// This sends phpredis's transactions to a sharded tenant. The library hangs on an error that comes only from EXEC.

require __DIR__.'/harness.php';

$url = parse_url(getenv('REDIS_URL'));
$redis = new Redis();
$redis->connect($url['host'], $url['port']);
$redis->auth([$url['user'], $url['pass']]);

run('Transactions', $redis, [
    'keys of one hash tag are set together' => function () use ($redis) {
        equal($redis->multi()->setex('{k}b', 100, 'v')->setex('{k}c', 100, 'v')->exec(), [true, true]);
    },

    'unrelated keys get an exception that names the cause' => function () use ($redis) {
        try {
            $redis->multi()->setex('b', 100, 'v')->setex('c', 100, 'v')->exec();
            throw new LogicException('the transaction was taken');
        } catch (RedisException $refusal) {
            equal(strtok($refusal->getMessage(), ' '), 'CROSSSLOT');
        }
        $redis->discard();
        equal($redis->exists('b', 'c'), 0);
    },
]);
