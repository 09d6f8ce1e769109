<?php
// This runs Laravel's cache, queue and locks, with the settings of a new application and REDIS_URL.

require __DIR__.'/harness.php';
require 'Illuminate/autoload.php';

use Illuminate\Contracts\Cache\LockTimeoutException;
use Illuminate\Contracts\Debug\ExceptionHandler;
use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Foundation\Application;
use Illuminate\Queue\InteractsWithQueue;
use Illuminate\Support\Facades\{Cache, Facade, Queue, Redis};

// A job runs in this process, when a check calls queue:work.
class Record implements ShouldQueue
{
    use InteractsWithQueue;

    public static array $done = [];

    public function __construct(public string $name, public int $failures = 0) {}

    public function handle(): void
    {
        if ($this->attempts() <= $this->failures) {
            throw new DomainException('failing on purpose');
        }
        self::$done[] = "$this->name, attempt {$this->attempts()}";
    }
}

// The worker survives any error by reporting it, so a report has to reach standard error.
class Reporter extends Illuminate\Foundation\Exceptions\Handler
{
    public function report(Throwable $e): void
    {
        if (!$e instanceof DomainException) {
            fwrite(STDERR, "$e\n");
        }
    }
}

$app = new Application(__DIR__);
$app->instance('config', new Illuminate\Config\Repository([
    'database' => ['redis' => [
        'client' => getenv('REDIS_CLIENT'),
        'options' => ['cluster' => 'redis', 'prefix' => 'laravel_database_'],
        'default' => ['url' => getenv('REDIS_URL'), 'database' => '0'],
        'cache' => ['url' => getenv('REDIS_URL'), 'database' => '1'],
    ]],
    'cache' => [
        'default' => 'redis',
        'prefix' => 'laravel_cache',
        'stores' => ['redis' => ['driver' => 'redis', 'connection' => 'cache', 'lock_connection' => 'default']],
    ],
    'logging' => ['default' => 'none', 'deprecations' => 'none', 'channels' => ['none' => ['driver' => 'monolog', 'handler' => Monolog\Handler\NullHandler::class]]],
    'queue' => [
        'default' => 'redis',
        'connections' => ['redis' => ['driver' => 'redis', 'connection' => 'default', 'queue' => 'default', 'retry_after' => 90, 'block_for' => null]],
    ],
]));
$app->singleton(ExceptionHandler::class, Reporter::class);
Facade::setFacadeApplication($app);
$app->register(Illuminate\Bus\BusServiceProvider::class);
$app->register(Illuminate\Cache\CacheServiceProvider::class);
$app->register(Illuminate\Filesystem\FilesystemServiceProvider::class);
$app->register(Illuminate\Queue\QueueServiceProvider::class);
$app->register(Illuminate\Redis\RedisServiceProvider::class);
$app->boot();

$artisan = new Illuminate\Console\Application($app, $app['events'], $app->version());
$artisan->add(new Illuminate\Cache\Console\ClearCommand($app['cache'], $app['files']));
$artisan->add(new Illuminate\Queue\Console\WorkCommand($app['queue.worker'], $app['cache.store']));

// This runs the jobs that are due, and returns what they recorded.
function work(): array
{
    global $artisan;
    Record::$done = [];
    equal($artisan->call('queue:work --queue=high,default --stop-when-empty --sleep=0 --tries=2'), 0);
    return Record::$done;
}

run('Laravel '.$app->version(), Redis::connection()->client(), [
    'the cache keeps values and counters' => function () {
        equal(Cache::put('user', ['name' => 'Ada'], 3600), true);
        equal(Cache::get('user'), ['name' => 'Ada']);
        equal([Cache::add('once', 'first', 3600), Cache::add('once', 'second', 3600), Cache::get('once')], [true, false, 'first']);
        equal([Cache::increment('visits', 5), Cache::decrement('visits')], [5, 4]);
        equal([Cache::forget('user'), Cache::get('user')], [true, null]);
    },

    'putMany stores unrelated keys with an expiry' => function () {
        $values = [];
        foreach (range(1, 30) as $i) {
            $values["key:$i"] = "value $i";
        }
        equal(Cache::putMany($values, 3600), true);
        equal(Cache::many([...array_keys($values), 'missing']), $values + ['missing' => null]);
        equal(Redis::connection('cache')->ttl('laravel_cache:key:30') > 3000, true);
    },

    'flushing a tag removes only its entries' => function () {
        Cache::tags('people')->put('ada', 'Lovelace', 3600);
        Cache::tags('places')->put('paris', 'France', 3600);
        Cache::tags('people')->flush();
        equal([Cache::tags('people')->get('ada'), Cache::tags('places')->get('paris')], [null, 'France']);
    },

    'a lock has one owner at a time' => function () {
        [$first, $second] = [Cache::lock('report', 600), Cache::lock('report', 600)];
        equal([$first->get(), $second->get(), $second->release()], [true, false, false]);
        try {
            $second->block(1);
            throw new LogicException('the lock was taken twice');
        } catch (LockTimeoutException) {
        }
        equal(Cache::restoreLock('report', $first->owner())->release(), true);
        equal($second->block(1, fn () => 'ran'), 'ran');
    },

    'jobs run from both queues, in their order' => function () {
        Queue::bulk([new Record('first'), new Record('second')]);
        Queue::pushOn('high', new Record('urgent'));
        equal([Queue::size(), Queue::size('high')], [2, 1]);
        equal(work(), ['urgent, attempt 1', 'first, attempt 1', 'second, attempt 1']);
        equal([Queue::size(), Queue::size('high')], [0, 0]);
    },

    'a failed job is retried, and a delayed one runs' => function () {
        Queue::push(new Record('flaky', failures: 1));
        equal(work(), ['flaky, attempt 2']);
        Queue::later(1, new Record('late'));
        eventually('work', ['late, attempt 1']);
    },

    'clearing the cache leaves queued jobs and locks alone' => function () use ($artisan) {
        Queue::push(new Record('survivor'));
        $lock = Cache::lock('deploy', 600);
        equal([$lock->get(), Cache::put('page', 'stale', 3600)], [true, true]);
        equal($artisan->call('cache:clear'), 0);
        equal(['page' => Cache::get('page'), 'jobs' => Queue::size()], ['page' => null, 'jobs' => 1]);
        equal(Redis::connection('cache')->dbsize(), 0);
        equal($lock->release(), true);
        equal(work(), ['survivor, attempt 1']);
    },
]);
