// A .NET application that knows nothing of any agent.
System.Console.WriteLine("the application ran");
