// The least that the runtime accepts as a startup hook.
internal static class StartupHook
{
    public static void Initialize() => System.Console.WriteLine("the hook ran");
}
