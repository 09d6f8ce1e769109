<?php
// This runs Symfony's tag-aware cache, which uses phpredis if that is loaded, and otherwise Predis.

require __DIR__.'/harness.php';
require 'Symfony/Component/Cache/autoload.php';

use Symfony\Component\Cache\Adapter\{RedisAdapter, RedisTagAwareAdapter};

// The adapter turns an error into a miss and logs it, so the log has to reach standard error.
class Complaints extends Psr\Log\AbstractLogger
{
    public function log($level, $message, array $context = []): void
    {
        if (!in_array($level, ['debug', 'info'], true)) {
            fwrite(STDERR, "$level: $message ".($context['exception'] ?? '')."\n");
        }
    }
}

$client = RedisAdapter::createConnection(getenv('REDIS_URL'));

// This returns a pool that holds the given items, each with its own name as its value.
function pool(string $namespace, array $tagsByKey): RedisTagAwareAdapter
{
    global $client;
    $pool = new RedisTagAwareAdapter($client, $namespace);
    $pool->setLogger(new Complaints());
    foreach ($tagsByKey as $key => $tags) {
        equal($pool->saveDeferred($pool->getItem($key)->set($key)->tag($tags)), true);
    }
    equal($pool->commit(), true);
    return $pool;
}

// This returns the values that the pool has for the keys.
function hits(RedisTagAwareAdapter $pool, string ...$keys): array
{
    $values = array_filter(array_map(fn ($item) => $item->get(), iterator_to_array($pool->getItems($keys))));
    sort($values);
    return $values;
}

run("Symfony's cache", $client, [
    'a value is computed once' => function () {
        $pool = pool('computed', []);
        equal($pool->get('answer', fn () => [42]), [42]);
        equal($pool->get('answer', fn () => 'computed again'), [42]);
    },

    'invalidating a tag removes only its items' => function () {
        $pool = pool('shop', ['apple' => ['fruit', 'red'], 'brick' => ['red'], 'pear' => ['fruit'], 'sky' => ['blue']]);
        equal(hits($pool, 'apple', 'brick', 'pear', 'sky'), ['apple', 'brick', 'pear', 'sky']);
        equal($pool->invalidateTags(['red', 'unused']), true);
        equal(hits($pool, 'apple', 'brick', 'pear', 'sky'), ['pear', 'sky']);
        equal($pool->invalidateTags(['fruit', 'blue']), true);
        equal(hits($pool, 'apple', 'brick', 'pear', 'sky'), []);
    },

    'a deleted item leaves its tags' => function () {
        equal(pool('deleted', ['apple' => ['red']])->deleteItem('apple'), true);
        $pool = pool('deleted', ['apple' => ['green']]);
        equal($pool->invalidateTags(['red']), true);
        equal(hits($pool, 'apple'), ['apple']);
    },

    'a tag with ten thousand items is invalidated' => function () {
        $keys = array_map(fn ($i) => "item$i", range(1, 10_000));
        $pool = pool('large', array_fill_keys($keys, ['all']));
        equal(count(hits($pool, ...$keys)), 10_000);
        equal($pool->invalidateTags(['all']), true);
        equal(hits($pool, ...$keys), []);
    },

    'clearing a pool leaves another alone' => function () {
        [$cleared, $kept] = [pool('cleared', ['apple' => ['red']]), pool('kept', ['apple' => ['red']])];
        equal($cleared->clear(), true);
        equal([hits($cleared, 'apple'), hits($kept, 'apple')], [[], ['apple']]);
    },
]);
