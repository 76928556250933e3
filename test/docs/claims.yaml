# The tests behind the docs' tables of promises: by page, then by heading, then by a row's first cell.
docs/support.md:
  Programs:
    "PostgreSQL": [TestPrograms]
    "MariaDB": [TestPrograms]
    "Redis": [TestPrograms]
    "Valkey": [TestPrograms]
    "memcached": [TestPrograms]
    "etcd": [TestPrograms]
    "Prometheus": [TestPrograms]
    "nginx": [TestPrograms]
    "Apache with PHP": [TestPrograms]
    "PHP-FPM": [TestPrograms]
    "HAProxy": [TestPrograms]
    "Caddy": [TestPrograms]
    "lighttpd": [TestPrograms]
    "gunicorn": [TestPrograms]
    "uvicorn": [TestPrograms]
    "Node": [TestPrograms]
    "Tomcat": [TestPrograms]
    "Puma": [TestPrograms]
    "Erlang": [TestPrograms]
    "ASP.NET Core": [TestPrograms]
    "JupyterLab": [TestPrograms]
    "Mosquitto": [TestPrograms]
    "Unbound": [TestPrograms]
    "Go": [TestPrograms]
    "scikit-learn": [TestPrograms]
    "Runtime": [TestPrograms]
    "PHP in Apache or FPM": [TestPrograms]
    ".NET": [TestPrograms]
  Supported:
    "Process trees, zombies, daemons, threads, pipes, pseudo-terminals":
      [TestProcessesComeBack]
    "Timers, epoll, eventfd, memfd, pidfd":
      [TestProcessesComeBack]
    "Leases, timers and waits on the monotonic and boot clocks":
      [TestLeaseExpiresInTheStore, TestWaitsCountTheTimeInTheStore, TestGunicornKeepsItsWorkers]
    "Random generators":
      [TestServersBehindEntrypointsDrawTheirOwnNumbers]
    "System V IPC; POSIX semaphores and shared memory":
      [TestProcessesComeBack, TestFailedRestoreLeavesNothingInThePod]
    "TCP listeners and UDP sockets":
      [TestSocketsComeBack, TestConnections]
    "Unix, netlink and raw sockets":
      [TestSocketsComeBack]
    "Connections within the container":
      [TestConnections, TestConnectionInsideOnTheHostNetwork]
    "Connections to a sidecar, the node or beyond":
      [TestConnections, TestConnectionsToASidecarAndTheNodeAreClosed]
    "Changes to the root, `/dev/shm`, an emptyDir or the image's `VOLUME`":
      [TestFilesComeBackAsOfTheFreeze, TestCloneRepeatsWhatTheStartDidToItsInput, TestTheImagesOwnVolumeComesBack]
    "Files in those places that are open, mapped, locked, renamed, deleted, sparse or FIFOs":
      [TestHeldFilesComeBack]
    "Open SQLite databases, with a journal or a write-ahead log":
      [TestSQLiteIsWritable, TestLocksOnMappedFilesAreKept]
    "A service account's token in memory":
      [TestTokenThatWasReadIsThePodsOwn]
    "Token, ConfigMap and Secret files that are held open":
      [TestKubeletsOwnVolumes, TestFileHeldAcrossARotationComesBack]
    "inotify":
      [TestWatchesComeBack, TestHeldFilesComeBack]
    "Files that are open for reading on a persistent or host volume":
      [TestFilesOnAHostVolume]
    "A terminal":
      [TestCloneWithATerminal]
    "`hostNetwork`":
      [TestCloneOnTheHostNetwork]
    "`shareProcessNamespace`":
      [TestCloneInASharedPIDNamespace]
    "A privileged container":
      [TestPrivilegedClone]
    "The `restricted` Pod Security profile, with systemd, cgroup v2 and AppArmor":
      [TestDeploymentStartsColdOnce]
    "Several containers, and native sidecars":
      [TestSeveralContainers]
    "Another node than the source's":
      [TestSnapshotsOutliveTheirNode, TestImport]
    "A thread in `sleep`, `poll`, `epoll_wait` or another blocking call":
      [TestCallsWaitOn, TestCallsWaitOnAfterARefusal, TestCallsWaitOnAfterAKilledDaemon, TestSignalsStillEndCalls, TestSignalInAFreezeEndsTheMainThreadsCall]
    "POSIX timers":
      [TestPOSIXTimersComeBack]
    "The CPU clocks of processes and threads":
      [TestCPUClocksGoOn]
    "A process's start time, field 22 of `/proc/PID/stat`":
      [TestJavaKnowsItsProcessesAgain, TestPsutilsStartTimesAreFound]
    "Pinned threads":
      [TestThreadsKeepTheirAttributes, TestPinnedThreadsFindTheirCPUs, TestCloneRunsOnItsOwnCpuset, TestCloneInheritsNothingFromContainerd]
    "A thread's nice value, scheduling policy and slice, I/O priority, timer slack, personality and speculation controls; `coredump_filter`":
      [TestThreadsKeepTheirAttributes]
    "Protection keys, the permission to use AMX, `mlockall(MCL_FUTURE)`, `PR_SET_MDWE` and `PR_SET_TSC`":
      [TestWhatOnlyAThreadCanTellComesBack]
    "Open files and working directories under `/proc/PID/task/TID`":
      [TestFilesOfThreadsComeBack]
    "The IDs of new processes and threads":
      [TestProcessIDsAreNotGivenAgain]
    "Anonymous memory under `madvise`, `mremap`, `mprotect`, `munmap`, `brk` and `fork`":
      [TestRandomCallsOnMappedMemoryAreExact, TestAutoIsExact, TestCollectedHeapsAreMappedExactly, TestMallocsAreMappedExactly]
    "The session keyring":
      [TestCloneInheritsNothingFromContainerd]
    "What `kubectl exec` has left":
      [TestWhatAnExecLeftBehind]
    "Pipes and FIFOs, in any number and of any size":
      [TestThousandsOfPipesComeBack]
    "An epoll that processes share, or whose descriptors were duplicated, closed or replaced":
      [TestEpollsComeBack, TestWatchOutlivesADaemonThatDiesInTheDump]
    "Unix sockets that were renamed, linked or unlinked, as by `jcmd` and `jstack`":
      [TestMovedUnixSocketsComeBack, TestJVMCanBeAttachedToAgain]
    "Socket options":
      [TestSocketOptionsAreAsInAColdStart]
    "Unread UDP datagrams":
      [TestQueuesComeBack, TestWhatCameFromOutsideStaysWithTheSource]
    "Connections that wait for `accept`":
      [TestQueuesComeBack, TestWhatCameFromOutsideStaysWithTheSource]
    "A Deployment behind a Service":
      [TestNoRequestFailsWhileADeploymentRolls]
    "The names and addresses of Services, and the pod's own":
      [TestCloneLooksNamesUpAnew, TestCloneHasItsOwnNameInAHeadlessService, TestPodGetsThePresentServiceVariablesAndSearchPath]
    "A capture of a clone":
      [TestCloneOfACloneHasTheFilesOfBoth]
    "AppArmor on a node that restricts unconfined processes, as Ubuntu 24.04 does":
      [TestConfinementWhereUnconfinedIsRestricted]
    "SELinux, permissive and without containerd's `enable_selinux`":
      [TestSELinux]
  Refused:
    "A file that is open or mapped for writing on a persistent or host volume":
      [TestWhatCannotComeBackIsRefusedByName, TestFilesOnAHostVolume]
    "A deleted file that is still open on such a volume":
      [TestWhatCannotComeBackIsRefusedByName]
    "An open device, other than a terminal, `null`, `zero`, `full`, `random` and `urandom`":
      [TestWhatCannotComeBackIsRefusedByName]
    "A file lock that a JVM holds, as Lucene, H2 and Derby do":
      [TestJVMWithFileLocks]
    "A SQLite database that is held open by anything but a known version of SQLite":
      [TestFilesWhoseInodeCannotBeRenewedAreRefused]
    "A restore on another node or after a reboot, while the node's clock is over 2 seconds behind the time of the capture":
      [TestSnapshotOfUnknownAgeStartsCold]
    "A POSIX message queue":
      [TestWhatCannotComeBackIsRefusedByName]
    "Membership of a multicast group":
      [TestWhatCannotComeBackIsRefusedByName]
    "Sockets of other protocols, such as Multipath TCP":
      [TestWhatCannotComeBackIsRefusedByName]
    "A socket that is bound to an address which is not the pod's":
      [TestWhatCannotComeBackIsRefusedByName]
    "A Unix datagram socket that is connected outside the pod":
      [TestWhatCannotComeBackIsRefusedByName]
    "Other kernel objects, such as fanotify":
      [TestWhatCannotComeBackIsRefusedByName]
    "A process in a namespace of its own, as in a browser's sandbox":
      [TestWhatCannotComeBackIsRefusedByName]
    "A daemon that has left the container's process tree, under `shareProcessNamespace`":
      [TestWhatCannotComeBackIsRefusedByName]
    "`hostPID`":
      [TestPodsThatAreNotCapturedAreToldWhy, TestContainersThatRuncCannotRestore]
    "`hostUsers: false`":
      [TestContainersThatRuncCannotRestore]
    "A GPU by legacy injection":
      [TestDevicesThatAreRefused, TestInjected]
    "An OCI hook of the kinds `startContainer` and `poststart`, or `prestart` or `createRuntime` beside `createContainer`":
      [TestDevicesThatAreRefused, TestContainersThatRuncCannotRestore]
    "A write to a tmpfs that a device's hook has mounted":
      [TestDevicesThatAreRefused]
    "A runtime handler option that `runc restore` lacks, such as `NoPivotRoot`":
      [TestContainersThatRuncCannotRestore]
    "A read-only volume at `/snapshot-control`":
      [TestReadOnlyControlVolumeIsRefused]
    "A root file system that is not a writable overlay":
      [TestOpenLayerRefuses]
    "Data on a connection from within the container that waits for `accept`, or such a connection that `TCP_DEFER_ACCEPT` holds back. With `hostNetwork`, any such TCP connection.":
      [TestWhatCannotBeReadIsRefusedBeforeThePause, TestServerThatCallsItselfIsCaptured]
    "Unread inotify events or netlink messages":
      [TestWhatCannotBeReadIsRefusedBeforeThePause]
    "Corked UDP data, or a socket with `UDP_CORK`":
      [TestWhatCannotBeReadIsRefusedBeforeThePause, TestWhatCannotBeReadIsRefusedInTheFreeze]
    "An unread Unix datagram that is empty, or from a named socket that is not connected":
      [TestWhatCannotBeReadIsRefusedInTheFreeze]
    "A pipe in packet mode":
      [TestWhatCannotBeReadIsRefusedBeforeThePause]
    "A Unix socket that was bound by a relative path and then renamed, or by a path with `..`":
      [TestWhatCannotBeReadIsRefusedBeforeThePause]
    "An epoll's watch on a file that no process has open. Also one on a signalfd, or a spent `EPOLLONESHOT`, if a process with the epoll lacks that descriptor.":
      [TestWhatCannotBeReadIsRefusedBeforeThePause]
    "A thread that is held up for a second in a write of more than 4 KiB, as to a full pipe":
      [TestWriteThatIsHeldUpIsNotCutShort]
    "A `recv` with `MSG_WAITALL` that has a part of its message":
      [TestCallsWaitOnAfterARefusal]
    "A process whose main thread has exited":
      [TestThreadsThatCannotComeBackAreRefusedBeforeThePause]
    "A POSIX timer that signals a thread that has ended, or counts its CPU time":
      [TestThreadsThatCannotComeBackAreRefusedBeforeThePause]
    "A timer on `CLOCK_THREAD_CPUTIME_ID` in a process with several threads":
      [TestThreadsThatCannotComeBackAreRefusedBeforeThePause]
    "A thread with its own working directory or descriptors, from `unshare`":
      [TestThreadsThatCannotComeBackAreRefusedBeforeThePause]
    "Keys in a thread, process or session keyring":
      [TestThreadsThatCannotComeBackAreRefusedBeforeThePause, TestWhatOnlyAThreadCanTellIsRefusedByName]
    "A thread under Landlock rules":
      [TestWhatOnlyAThreadCanTellIsRefusedByName]
    "A thread that holds AMX tiles, as one does between `ldtilecfg` and `tilerelease`":
      [TestWhatOnlyAThreadCanTellIsRefusedByName]
    "A stopped process, on cgroup v1":
      [TestThreadsThatCannotComeBackAreRefusedBeforeThePause]
    "A background process that has the terminal of a `kubectl exec -t`":
      [TestWhatAnExecLeftBehind]
    "An unread UDP datagram from the container itself, on a socket that is bound to a multicast or broadcast address, or that shares its address and port with another":
      [TestDatagramOnASharedPortIsABacklog, TestWhereADatagramCanBeSentAgain]
    "Unread datagrams on a socket where an earlier pause saw an empty one, which the kernel shows only once":
      [TestEmptyDatagramIsNeverMissed]
    "More than about 14,000 watches in an epoll on files other than sockets, or 3,500 whose descriptors were moved":
      [TestMovedWatchesAreFoundInFewSteps]
    "A Unix socket with a link that a search of 200,000 files does not find":
      [TestSocketsShareOneSearchForLinks]
    "A seccomp profile that hands calls to an agent":
      [TestContainerWithASeccompAgentIsRefused]
    "A node that enforces SELinux, or a container with SELinux labels":
      [TestSELinux, TestContainerWithAnSELinuxLabelIsRefused]
    "An AppArmor profile, on a node that restricts unconfined processes and lacks the profile `runc`":
      [TestConfinementWhereUnconfinedIsRestricted]
docs/security.md:
  What a pod cannot make the node do:
    "Restore another namespace's snapshot":
      [TestNamedSnapshotKeepsItsNamespaceAndPrivileges, TestEachDifferenceStartsCold]
    "Restore a snapshot from a deleted namespace of the same name":
      [TestNamespaceThatIsMadeAgainInheritsNothing]
    "Pass for another pod while the API server is down":
      [TestPodThatTheDaemonHasNotSeenStartsCold]
    "Gain privileges or escape confinement through a restore":
      [TestNamedSnapshotKeepsItsNamespaceAndPrivileges, TestEachDifferenceStartsCold]
    "Reach another pod's GPU through a restore":
      [TestCloneHasItsOwnDevices]
    "Run its libcuda as the node's root":
      [TestGPUStateMovesToAnotherGPU, TestDriverIsCalledAsTheContainersUser]
    "Set an option of CRIU":
      [TestPodCannotSetCRIUOptions]
    "Have a file written outside the container":
      [TestNothingIsWrittenThroughALink, TestHooksStayInsideTheContainer]
    "Change the node's `/dev/null` through a masked file, such as `/proc/keys`":
      [TestMaskedFileIsNotTheNodesNullDevice, TestMaskedFileIsTheClonesOwnInAStoreThatCRIUCannotName]
    "Make the node send a request to another host":
      [TestHooksStayInsideTheContainer]
    "Block the daemon with a probe or an action":
      [TestHooksStayInsideTheContainer]
    "Read the store or Rekindle's records, or write to its snapshot's memory files":
      [TestOnlyRootReadsTheStoreAndThePlans]
    "Fill the node's disk with snapshots":
      [TestQuotaEvictsTheLeastRecentlyUsed, TestFreeSpaceFloor]
